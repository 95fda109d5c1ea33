/* The few POSIX calls that `stream` makes. Built freestanding, it makes them to Linux directly,
   so one static program runs beside glibc, musl or Android's library, and none has to be built. */

#if __STDC_HOSTED__
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>
#else

#if defined __x86_64__
enum { READ = 0, WRITE = 1, OPENAT = 257, MMAP = 9, CLOCK = 228, PRCTL = 157, EXIT = 231 };
__asm__(".text; .globl _start\n"
        "_start: mov (%rsp), %edi; lea 8(%rsp), %rsi; call run\n"
        "system_call: mov %rcx, %r10; mov 8(%rsp), %rax; syscall; ret");
#elif defined __aarch64__
enum { READ = 63, WRITE = 64, OPENAT = 56, MMAP = 222, CLOCK = 113, PRCTL = 167, EXIT = 94 };
__asm__(".text; .globl _start\n"
        "_start: ldr x0, [sp]; add x1, sp, 8; bl run\n"
        "system_call: mov x8, x6; svc 0; ret");
#elif defined __arm__
enum { READ = 3, WRITE = 4, OPENAT = 322, MMAP = 192, CLOCK = 263, PRCTL = 172, EXIT = 248 };
__asm__(".text; .arm; .globl _start; .type _start, %function; .type system_call, %function\n"
        "_start: ldr r0, [sp]; add r1, sp, #4; bl run\n"
        "system_call: mov ip, sp; push {r4, r5, r7, lr}; ldm ip, {r4, r5, r7}; svc 0\n"
        "pop {r4, r5, r7, pc}");
#endif

long system_call(long, long, long, long, long, long, long number);

enum { AT_FDCWD = -100, O_RDONLY = 0, O_WRONLY = 1, PROT_READ = 1, PROT_WRITE = 2 };
enum { MAP_PRIVATE = 2, MAP_ANONYMOUS = 0x20, MAP_NORESERVE = 0x4000 };
enum { PR_SET_THP_DISABLE = 41 };
enum { CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_PROCESS_CPUTIME_ID };
struct timespec { unsigned long tv_sec, tv_nsec; };
#define MAP_FAILED ((void *)-12) /* ENOMEM */

#define read(file, to, size) system_call(file, (long)(to), size, 0, 0, 0, READ)
#define write(file, from, size) system_call(file, (long)(from), size, 0, 0, 0, WRITE)
#define open(path, flags) system_call(AT_FDCWD, (long)(path), flags, 0, 0, 0, OPENAT)
#define mmap(at, ...) ((void *)system_call((long)(at), __VA_ARGS__, MMAP))
#define clock_gettime(id, to) system_call(id, (long)(to), 0, 0, 0, 0, CLOCK)
#define _exit(status) (system_call(status, 0, 0, 0, 0, 0, EXIT), __builtin_unreachable())

int main(int argc, char **argv);

void run(int argc, char **argv) {
    /* With huge pages, each large buffer would cost 2 MB from its first byte. */
    system_call(PR_SET_THP_DISABLE, 1, 0, 0, 0, 0, PRCTL);
    _exit(main(argc, argv));
}
#endif
