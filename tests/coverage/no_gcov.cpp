// A guest has no files for gcov's counters.

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
void __gcov_init(void* /*info*/) {}
void __gcov_exit() {}
void __gcov_merge_add(void* /*counters*/, unsigned /*count*/) {}
// For the programs that share the unikernel's runtime, and may use no port.
[[gnu::weak]] void __sanitizer_cov_trace_pc() {}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
