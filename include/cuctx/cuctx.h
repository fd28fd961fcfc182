/* The C interface, for Python and other languages. It is in libcuctx.so, and shares its history with every
 * C++ user of the same cuctx version in the process. No function throws; those that return a pointer may
 * return NULL. */
#ifndef CUCTX_H
#define CUCTX_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct cuctx_scope cuctx_scope;
typedef struct cuctx_loan cuctx_loan;
typedef struct cuctx_replay cuctx_replay;
typedef struct cuctx_report cuctx_report;

const char* cuctx_version(void);

/* Opens a scope on this thread. All strings are copied. Add its items on the same thread. */
cuctx_scope* cuctx_scope_open(const char* name, const char* file, int line);
void cuctx_scope_add_bool(cuctx_scope* scope, const char* name, int value);
void cuctx_scope_add_integer(cuctx_scope* scope, const char* name, int64_t value);
void cuctx_scope_add_real(cuctx_scope* scope, const char* name, double value);
void cuctx_scope_add_text(cuctx_scope* scope, const char* name, const char* value);
/* `dtype` is a name such as "float32". `device` is an index, -1 for the host or -2 if not known. Strides
 * count elements, and may be NULL. */
void cuctx_scope_add_tensor(cuctx_scope* scope, const char* name, const void* data, const char* dtype,
                            int device, int rank, const int64_t* shape, const int64_t* strides);
/* In any order, and on any thread. */
void cuctx_scope_close(cuctx_scope* scope);

/* Until the loan ends, threads whose name begins with `thread_name` also have this thread's scopes. While two
 * loans are open, neither applies. On such a thread itself, this returns NULL. */
cuctx_loan* cuctx_scopes_lend(const char* thread_name);
void cuctx_loan_end(cuctx_loan* loan);

/* Brackets the launch of a graph on `stream`, on one thread, so that a fault in it has this thread's scopes.
 */
cuctx_replay* cuctx_replay_begin(void* stream, const char* expression, const char* file, int line);
void cuctx_replay_end(cuctx_replay* replay);

/* Starts a watch, as cuctx::watch does. Returns NULL, or why it can't; that lasts until this thread's next
 * call. Watches nest: stop each one that has started. */
const char* cuctx_watch_start(void);
void cuctx_watch_stop(void);
/* Arms the driver's dump, for the site of a fault. Call it before CUDA starts. Returns why it can't, or NULL.
 */
const char* cuctx_arm_dump(void);
/* Gives the text of a source that is in no file, such as a notebook's cell, for the lines of stacks. */
void cuctx_add_source(const char* file, const char* text);

/* The report of the sticky fault, as noticed at the given place. */
cuctx_report* cuctx_find_fault(const char* expression, const char* file, int line);
/* The report of the cuctx::error whose text is in `message`, if it is among the last 8 thrown. */
cuctx_report* cuctx_find_thrown(const char* message);
cuctx_report* cuctx_last_report(void);
cuctx_report* cuctx_current_state(void);
cuctx_report* cuctx_audit(void);

/* Both last until the report is freed. */
const char* cuctx_report_text(const cuctx_report* report);
const char* cuctx_report_json(const cuctx_report* report);
void cuctx_report_free(cuctx_report* report);

#ifdef __cplusplus
}
#endif

#endif
