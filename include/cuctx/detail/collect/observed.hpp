// A record as the judge sees it. The rest of it waits in a string of records, to be decoded if it is named.
#pragma once

#include "../model/inquiry.hpp"
#include "../model/tensors.hpp"
#include "../record/history.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// The head goes to the end of `records`, and its payload must follow.
inline observed_launch& add_launch(observed_stream& stream, const record_head& head, std::string& records) {
  observed_launch& launch = stream.launches.emplace_back();
  const launch_shape& shape = head.shape;
  launch.record = records.size();
  launch.order = head.order;
  launch.parent = head.parent;
  launch.stream = head.stream;
  launch.device = head.device;
  launch.kind = head.kind;
  launch.watched = head.watched;
  launch.is_library = head.is_library;
  launch.is_past = head.is_past;
  launch.replays = head.exec;
  launch.covered = head.covered;
  launch.dependent = (shape.flags & launch_shape::dependent) != 0;
  launch.needs_room = (shape.flags & (launch_shape::cooperative | launch_shape::clustered)) != 0;
  launch.shape = shape_digest(shape.grid.size, shape.block.size);
  launch.blocks = 1;
  for (const std::int64_t size : shape.grid.size)
    launch.blocks = capped_product(launch.blocks, magnitude(size));
  records.append(reinterpret_cast<const char*>(&head), sizeof head);
  return launch;
}

inline record_head head_of(const observed_launch& launch, const std::string& records) {
  record_head head;
  std::memcpy(&head, records.data() + launch.record, sizeof head);
  return head;
}

inline std::string_view payload_of(const observed_launch& launch, const std::string& records) {
  return {records.data() + launch.record + sizeof(record_head), head_of(launch, records).payload_bytes};
}

CUCTX_DETAIL_COLD_END
