// Stubs for files, sockets and the like, which OpenSSL and SQLite link against but are never asked to use. Each fails
// as POSIX allows. The real declarations are not included, since many stubs share one body.
#include <cerrno>

extern "C" {

long fail_with_minus_one() {
  errno = ENOSYS;
  return -1;
}

long fail_with_zero() {
  errno = ENOSYS;
  return 0;
}

// The assembler names keep these apart from the compiler's built-in functions.
#define TERNMQ_ABSENT(result, name) [[gnu::alias("fail_with_" #result)]] long absent_##name() asm(#name);

#define TERNMQ_MINUS_ONE(name) TERNMQ_ABSENT(minus_one, name)
#define TERNMQ_ZERO(name) TERNMQ_ABSENT(zero, name)

// clang-format off
// Files.
TERNMQ_MINUS_ONE(close) TERNMQ_MINUS_ONE(closedir) TERNMQ_MINUS_ONE(fclose) TERNMQ_MINUS_ONE(fcntl)
TERNMQ_MINUS_ONE(feof) TERNMQ_MINUS_ONE(ferror) TERNMQ_MINUS_ONE(fflush) TERNMQ_MINUS_ONE(fileno)
TERNMQ_MINUS_ONE(fputc) TERNMQ_MINUS_ONE(fputs) TERNMQ_MINUS_ONE(fseek) TERNMQ_MINUS_ONE(fstat) TERNMQ_MINUS_ONE(ftell)
TERNMQ_MINUS_ONE(ioctl) TERNMQ_MINUS_ONE(lseek) TERNMQ_MINUS_ONE(open) TERNMQ_MINUS_ONE(read) TERNMQ_MINUS_ONE(stat)
TERNMQ_MINUS_ONE(tcgetattr) TERNMQ_MINUS_ONE(tcsetattr) TERNMQ_MINUS_ONE(write) TERNMQ_MINUS_ONE(__fprintf_chk)
TERNMQ_MINUS_ONE(__vfprintf_chk) TERNMQ_MINUS_ONE(__isoc99_sscanf) TERNMQ_MINUS_ONE(lstat)
TERNMQ_ZERO(fgets) TERNMQ_ZERO(fopen) TERNMQ_ZERO(fopen64) TERNMQ_ZERO(fread) TERNMQ_ZERO(fwrite) TERNMQ_ZERO(opendir)
TERNMQ_ZERO(perror) TERNMQ_ZERO(readdir)
TERNMQ_MINUS_ONE(access) TERNMQ_MINUS_ONE(fchmod) TERNMQ_MINUS_ONE(fchown) TERNMQ_MINUS_ONE(fcntl64)
TERNMQ_MINUS_ONE(fdatasync) TERNMQ_MINUS_ONE(fstat64) TERNMQ_MINUS_ONE(ftruncate64) TERNMQ_MINUS_ONE(geteuid)
TERNMQ_MINUS_ONE(lstat64) TERNMQ_MINUS_ONE(mkdir) TERNMQ_MINUS_ONE(mmap64) TERNMQ_MINUS_ONE(mremap)
TERNMQ_MINUS_ONE(open64) TERNMQ_MINUS_ONE(pread64) TERNMQ_MINUS_ONE(pwrite64) TERNMQ_MINUS_ONE(readlink)
TERNMQ_MINUS_ONE(rmdir) TERNMQ_MINUS_ONE(stat64) TERNMQ_MINUS_ONE(unlink) TERNMQ_MINUS_ONE(utime)
TERNMQ_ZERO(getcwd) TERNMQ_ZERO(localtime_r)
// Sockets.
TERNMQ_MINUS_ONE(accept) TERNMQ_MINUS_ONE(bind) TERNMQ_MINUS_ONE(connect) TERNMQ_MINUS_ONE(getaddrinfo)
TERNMQ_MINUS_ONE(getnameinfo) TERNMQ_MINUS_ONE(getsockname) TERNMQ_MINUS_ONE(getsockopt) TERNMQ_MINUS_ONE(listen)
TERNMQ_MINUS_ONE(recvfrom) TERNMQ_MINUS_ONE(recvmsg) TERNMQ_MINUS_ONE(select) TERNMQ_MINUS_ONE(sendfile)
TERNMQ_MINUS_ONE(sendmsg) TERNMQ_MINUS_ONE(sendto) TERNMQ_MINUS_ONE(setsockopt) TERNMQ_MINUS_ONE(shutdown)
TERNMQ_MINUS_ONE(socket) TERNMQ_MINUS_ONE(getpeername) TERNMQ_MINUS_ONE(poll) TERNMQ_MINUS_ONE(recvmmsg)
TERNMQ_MINUS_ONE(sendmmsg) TERNMQ_MINUS_ONE(socketpair)
TERNMQ_ZERO(freeaddrinfo) TERNMQ_ZERO(gai_strerror) TERNMQ_ZERO(gethostbyname) TERNMQ_ZERO(__fdelt_chk)
// Processes and their memory.
TERNMQ_MINUS_ONE(dlclose) TERNMQ_MINUS_ONE(getcontext) TERNMQ_MINUS_ONE(madvise) TERNMQ_MINUS_ONE(mlock)
TERNMQ_MINUS_ONE(mmap) TERNMQ_MINUS_ONE(mprotect) TERNMQ_MINUS_ONE(munmap) TERNMQ_MINUS_ONE(setcontext)
TERNMQ_MINUS_ONE(shmat) TERNMQ_MINUS_ONE(shmdt) TERNMQ_MINUS_ONE(shmget) TERNMQ_MINUS_ONE(sigaction)
TERNMQ_MINUS_ONE(signal) TERNMQ_MINUS_ONE(syscall) TERNMQ_MINUS_ONE(sysconf) TERNMQ_MINUS_ONE(uname)
TERNMQ_MINUS_ONE(sigdelset) TERNMQ_MINUS_ONE(sigfillset) TERNMQ_MINUS_ONE(sigprocmask) TERNMQ_ZERO(__longjmp_chk)
TERNMQ_MINUS_ONE(usleep) TERNMQ_MINUS_ONE(pthread_create) TERNMQ_MINUS_ONE(pthread_join)
TERNMQ_ZERO(dladdr) TERNMQ_ZERO(dlerror) TERNMQ_ZERO(dlopen) TERNMQ_ZERO(dlsym)
TERNMQ_ZERO(getenv) TERNMQ_ZERO(makecontext) TERNMQ_ZERO(pthread_exit) TERNMQ_ZERO(secure_getenv) TERNMQ_ZERO(sleep)
TERNMQ_MINUS_ONE(nanosleep) TERNMQ_MINUS_ONE(pthread_attr_destroy) TERNMQ_MINUS_ONE(pthread_attr_init)
TERNMQ_MINUS_ONE(pthread_attr_setdetachstate) TERNMQ_MINUS_ONE(swapcontext)
// Zstandard, which Debian 13's OpenSSL links for compressed certificates. Those are turned off.
TERNMQ_MINUS_ONE(ZSTD_compress) TERNMQ_MINUS_ONE(ZSTD_compressStream2) TERNMQ_MINUS_ONE(ZSTD_decompress)
TERNMQ_MINUS_ONE(ZSTD_decompressStream) TERNMQ_MINUS_ONE(ZSTD_endStream) TERNMQ_MINUS_ONE(ZSTD_flushStream)
TERNMQ_MINUS_ONE(ZSTD_initCStream) TERNMQ_MINUS_ONE(ZSTD_initDStream) TERNMQ_MINUS_ONE(ZSTD_isError)
TERNMQ_ZERO(ZSTD_CStreamInSize) TERNMQ_ZERO(ZSTD_DStreamInSize) TERNMQ_ZERO(ZSTD_createCStream_advanced)
TERNMQ_ZERO(ZSTD_createDStream_advanced) TERNMQ_ZERO(ZSTD_freeCStream) TERNMQ_ZERO(ZSTD_freeDStream)
TERNMQ_ZERO(ZSTD_getErrorName)
    // clang-format on

    void* absent_stdin asm("stdin") = nullptr;
void* absent_stderr asm("stderr") = nullptr;
}
