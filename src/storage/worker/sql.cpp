#include "storage/worker/sql.hpp"

namespace ternmq::storage::worker {

Sql::Sql(const char* vfs) {
  check(sqlite3_open_v2("database", &database_, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, vfs));
  // The database file is untrusted.
  for (const auto& [option, value] : {std::pair{SQLITE_DBCONFIG_DEFENSIVE, 1},
                                      {SQLITE_DBCONFIG_ENABLE_TRIGGER, 0},
                                      {SQLITE_DBCONFIG_ENABLE_VIEW, 0},
                                      {SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0},
                                      {SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1}}) {
    if (!failure_) {
      check(sqlite3_db_config(database_, option, value, nullptr));
    }
  }
}

Sql::~Sql() {
  for (const auto& [text, statement] : statements_) {
    sqlite3_finalize(statement);
  }
  sqlite3_close(database_);
}

void Sql::check(int result) {
  if (result != SQLITE_OK && result != SQLITE_ROW && result != SQLITE_DONE) {
    // Our statements are valid, so SQLITE_ERROR means that the schema is not ours.
    fail({sqlite3_errmsg(database_), result == SQLITE_CORRUPT || result == SQLITE_NOTADB || result == SQLITE_ERROR});
  }
}

void Sql::check_progress(bool has_progressed) {
  if (!has_progressed) {
    fail({"a table has a key that is invalid or out of order", true});
  }
}

void Sql::run_script(const char* text) {
  if (!failure_) {
    check(sqlite3_exec(database_, text, nullptr, nullptr, nullptr));
  }
}

sqlite3_stmt* Sql::prepare(const char* text) {
  sqlite3_stmt*& statement = statements_[text];
  if (statement == nullptr && !failure_) {
    check(sqlite3_prepare_v3(database_, text, -1, SQLITE_PREPARE_PERSISTENT, &statement, nullptr));
  }
  return failure_ ? nullptr : statement;
}

bool Sql::step(sqlite3_stmt* statement) {
  const int result = failure_ ? SQLITE_DONE : sqlite3_step(statement);
  check(result);
  return result == SQLITE_ROW;
}

void Sql::bind(sqlite3_stmt* statement, int index, Bytes bytes) {
  bound_bytes_ += bytes.size();
  // A null pointer would be NULL, not an empty blob.
  sqlite3_bind_blob(statement, index, bytes.empty() ? "" : static_cast<const void*>(bytes.data()),
                    static_cast<int>(bytes.size()), SQLITE_STATIC);
}

}  // namespace ternmq::storage::worker
