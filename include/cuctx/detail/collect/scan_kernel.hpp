// The scan kernel. It is PTX, so that host-only files can use it and no user's file compiles it.
#pragma once

#include "scan_plan.hpp"

CUCTX_DETAIL_BEGIN

static_assert(sizeof(scan_plan) == 656 && offsetof(scan_plan, outer) == 80 &&
                  offsetof(scan_plan, test) == 592,
              "the kernel reads the plan by offset");

// Each thread takes one aligned 16-byte chunk of a row at a time. A whole chunk is tested as two words, all
// elements at once: with each element's top bit set, a subtraction compares the lower bits and never borrows
// from a neighbour. A chunk at the edge of a row, or one that may hold a bad value, is read element by
// element, so no byte outside the tensor is touched. A thread meets elements in rising order and stops at its
// first.
inline constexpr const char* scan_ptx = R"ptx(
.version 7.0
.target sm_50
.address_size 64

.visible .global .align 8 .u64 cuctx_first_bad;

.visible .entry cuctx_scan(.param .align 8 .b8 plan[656])
{
  .reg .pred p;
  .reg .b32 block, threads, thread, blocks, shift, rank, left;
  .reg .b64 base, items, pieces, row_elements, bound, masks, bounds, tops, result;
  .reg .b64 item, step, row, piece, rest, index, dimension, size, stride, start, end, low, high;
  .reg .b64 width, row_bytes, low_bounds, not_bounds, x, y, t, u, hits;
  .reg .b64 mask, lowest, ignored;

  ld.param.u64 base, [plan];
  ld.param.u64 items, [plan+8];
  ld.param.u64 pieces, [plan+16];
  ld.param.u64 row_elements, [plan+24];
  ld.param.u32 shift, [plan+32];
  ld.param.u64 masks, [plan+40];
  ld.param.u64 bounds, [plan+48];
  ld.param.u64 tops, [plan+56];
  ld.param.u64 result, [plan+64];
  ld.param.u32 rank, [plan+72];
  ld.param.u64 mask, [plan+592];
  ld.param.u64 bound, [plan+600];
  ld.param.u64 lowest, [plan+608];
  mov.u64 width, 1;
  shl.b64 width, width, shift;
  shl.b64 row_bytes, row_elements, shift;
  not.b64 t, tops;
  and.b64 low_bounds, bounds, t;
  not.b64 not_bounds, bounds;

  mov.u32 block, %ctaid.x;
  mov.u32 threads, %ntid.x;
  mov.u32 thread, %tid.x;
  mov.u32 blocks, %nctaid.x;
  cvt.u64.u32 item, thread;
  mad.wide.u32 item, block, threads, item;
  mul.wide.u32 step, blocks, threads;

ITEM:
  setp.ge.u64 p, item, items;
  @p bra DONE;
  mov.u64 start, base;
  mov.u64 row, 0;
  mov.u64 piece, item;
  setp.eq.u32 p, rank, 0;
  @p bra CHUNK;
  div.u64 row, item, pieces;
  mul.lo.u64 t, row, pieces;
  sub.u64 piece, item, t;
  mov.u64 rest, row;
  mov.u32 left, rank;
  mov.u64 dimension, plan;
DIMENSION:
  ld.param.u64 stride, [dimension+88];
  sub.u32 left, left, 1;
  setp.eq.u32 p, left, 0;
  @p bra OUTERMOST;
  ld.param.u64 size, [dimension+80];
  div.u64 t, rest, size;
  mul.lo.u64 u, t, size;
  sub.u64 index, rest, u;
  mov.u64 rest, t;
  mad.lo.u64 start, index, stride, start;
  add.u64 dimension, dimension, 16;
  bra DIMENSION;
OUTERMOST:
  mad.lo.u64 start, rest, stride, start;

CHUNK:
  add.u64 end, start, row_bytes;
  and.b64 t, start, -16;
  mad.lo.u64 t, piece, 16, t;
  max.u64 low, t, start;
  add.u64 t, t, 16;
  min.u64 high, t, end;
  sub.u64 t, high, low;
  setp.ne.u64 p, t, 16;
  @p bra ELEMENT;
  ld.global.v2.u64 {x, y}, [low];

  and.b64 x, x, masks;
  or.b64 t, x, tops;
  sub.u64 t, t, low_bounds;
  or.b64 u, x, not_bounds;
  and.b64 t, t, u;
  and.b64 u, x, not_bounds;
  or.b64 hits, t, u;

  and.b64 y, y, masks;
  or.b64 t, y, tops;
  sub.u64 t, t, low_bounds;
  or.b64 u, y, not_bounds;
  and.b64 t, t, u;
  and.b64 u, y, not_bounds;
  or.b64 t, t, u;

  or.b64 hits, hits, t;
  and.b64 hits, hits, tops;
  setp.eq.u64 p, hits, 0;
  @p bra NEXT;

ELEMENT:
  setp.ge.u64 p, low, high;
  @p bra NEXT;
  setp.eq.u32 p, shift, 0;
  @p ld.global.u8 x, [low];
  setp.eq.u32 p, shift, 1;
  @p ld.global.u16 x, [low];
  setp.eq.u32 p, shift, 2;
  @p ld.global.u32 x, [low];
  setp.eq.u32 p, shift, 3;
  @p ld.global.u64 x, [low];
  sub.u64 t, x, lowest;
  and.b64 t, t, mask;
  setp.lt.u64 p, t, bound;
  @p bra GOOD;
  ld.param.u32 left, [plan+616];
  mov.u64 ignored, plan;
IGNORED:
  setp.eq.u32 p, left, 0;
  @p bra FOUND;
  ld.param.u64 t, [ignored+624];
  add.u64 ignored, ignored, 8;
  sub.u32 left, left, 1;
  setp.ne.u64 p, x, t;
  @p bra IGNORED;
GOOD:
  add.u64 low, low, width;
  bra ELEMENT;

NEXT:
  add.u64 item, item, step;
  bra ITEM;

FOUND:
  sub.u64 t, low, start;
  shr.u64 t, t, shift;
  mad.lo.u64 t, row, row_elements, t;
  red.global.min.u64 [result], t;
DONE:
  ret;
}
)ptx";

CUCTX_DETAIL_END
