ternmq_core_library(ternmq_storage
  backup_stream.cpp backup_view.cpp backups.cpp checksum.cpp committer.cpp control.cpp database.cpp encryption.cpp
  engine.cpp frames.cpp keeper.cpp keeper_backups.cpp keeper_room.cpp recovery.cpp replica.cpp room_budget.cpp
  scrubber.cpp shadow_volume.cpp telemetry_log.cpp transfer.cpp
  disk/disk_volume.cpp disk/esp.cpp disk/gpt.cpp disk/installation.cpp disk/layout.cpp disk/tar.cpp
  disk/unallocated.cpp)
target_link_libraries(ternmq_storage PUBLIC ternmq_config OpenSSL::Crypto ZLIB::ZLIB)

ternmq_core_library(ternmq_worker
  worker/answers.cpp worker/piece_table.cpp worker/queue_heads.cpp worker/queue_tails.cpp worker/queues.cpp
  worker/remote_file.cpp worker/retained_log.cpp worker/runs.cpp worker/sql.cpp worker/tables.cpp worker/vfs.cpp
  worker/worker.cpp)
target_link_libraries(ternmq_worker PUBLIC ternmq_base SQLite::SQLite3)

# Only the daemon has a Mosquitto to take over from.
ternmq_core_library(ternmq_import import/first_journal.cpp import/mosquitto_file.cpp import/mosquitto_records.cpp)
target_link_libraries(ternmq_import PUBLIC ternmq_storage)
