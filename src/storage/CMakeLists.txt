ternmq_core_library(ternmq_storage
  database/backup_stream.cpp database/backup_view.cpp database/backups.cpp database/database.cpp
  database/journal_applier.cpp database/recovery.cpp database/room_budget.cpp database/scrubber.cpp disk/disk_volume.cpp
  disk/esp.cpp disk/gpt.cpp disk/installation.cpp disk/layout.cpp disk/tar.cpp disk/unallocated.cpp encryption.cpp
  engine.cpp journal/committer.cpp journal/manifest.cpp journal/frames.cpp journal/telemetry_log.cpp maintenance.cpp
  maintenance_backups.cpp maintenance_room.cpp transfer.cpp volume/checksum.cpp volume/shadow_volume.cpp)
target_link_libraries(ternmq_storage PUBLIC ternmq_config OpenSSL::Crypto ZLIB::ZLIB)

ternmq_core_library(ternmq_worker
  worker/answers.cpp worker/piece_table.cpp worker/queue_heads.cpp worker/queue_tails.cpp worker/queues.cpp
  worker/remote_file.cpp worker/retained_log.cpp worker/runs.cpp worker/sql.cpp worker/tables.cpp worker/vfs.cpp
  worker/worker.cpp)
target_link_libraries(ternmq_worker PUBLIC ternmq_base SQLite::SQLite3)

# Importing from Mosquitto, which only the daemon does.
ternmq_core_library(ternmq_import import/first_journal.cpp import/mosquitto_file.cpp import/mosquitto_records.cpp)
target_link_libraries(ternmq_import PUBLIC ternmq_storage)
