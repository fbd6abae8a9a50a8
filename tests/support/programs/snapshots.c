/* Interrupts itself all over a workload, and writes what a dwarf sample would hold beside what libgcc unwinds.
 * x86-64 traps after every instruction; aarch64, which runs in an emulator, uses a timer.
 *
 *   snapshots OUTPUT native|signal|jit|jit-frameless|jit-python     prints the code mappings
 */
#define _GNU_SOURCE
#include <alloca.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
enum { REGISTERS = 33, FRAMES = 64, TIMED_SNAPSHOTS = 300, SA_OWN_RESTORER = 0x04000000 };
extern char *__libc_stack_end;
static volatile int output, taken, sink;

static void snapshot(int signal, siginfo_t *info, void *context) {
    struct { uint64_t registers[REGISTERS], frame_count, frames[FRAMES], stack_bytes; } head = {0};
    mcontext_t *saved = &((ucontext_t *)context)->uc_mcontext;
#ifdef __x86_64__
    static const int in_perf_order[] = {REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_RIP};
    for (int i = 0; i < 9; i++) head.registers[i] = saved->gregs[in_perf_order[i]];
    for (int i = 0; i < 8; i++) head.registers[16 + i] = saved->gregs[REG_R8 + i];
    char *stack = (char *)saved->gregs[REG_RSP];
#else
    memcpy(head.registers, saved->regs, sizeof head.registers);
    char *stack = (char *)saved->sp;
#endif
    head.frame_count = backtrace((void **)head.frames, FRAMES);
    head.stack_bytes = __libc_stack_end - stack;
    if (write(output, &head, sizeof head) < 0 || write(output, stack, head.stack_bytes) < 0) _exit(1);
    taken++;
}

#ifdef __x86_64__
/* The trap flag is set and cleared in functions of their own, which say how they move the stack pointer. */
#define FLAGS(change) __asm__ volatile("call " change ::: "memory")
__asm__(".text\n"
        "trace_on: .cfi_startproc; pushf; .cfi_adjust_cfa_offset 8; orq $0x100, (%rsp); popf\n"
        "  .cfi_adjust_cfa_offset -8; ret; .cfi_endproc\n"
        "trace_off: .cfi_startproc; pushf; .cfi_adjust_cfa_offset 8; andq $~0x100, (%rsp); popf\n"
        "  .cfi_adjust_cfa_offset -8; ret; .cfi_endproc\n");
/* Says that its caller is at rsp + 8 with nearly every operation that an expression can have. */
void roundabout(void);
__asm__(".text\n"
        "roundabout: .cfi_startproc; .cfi_escape 0x0f, 50\n"
        "  .cfi_escape 0x77,0x0,0x8,0x6,0xb,0xfe,0xff,0x1c,0x12,0x1e,0x33,0x25\n"
        "  .cfi_escape 0x1f,0x31,0x26,0x20,0x10,0x9,0x21,0x32,0x27\n"
        "  .cfi_escape 0x39,0x14,0x29,0x16,0x15,0x1,0x1c,0x16,0x13,0x22\n"
        "  .cfi_escape 0x35,0x34,0x2b,0x1e,0x34,0x35,0x2a,0x22,0x34,0x34,0x2d,0x22,0x34,0x35,0x2c,0x1e\n"
        "  .cfi_escape 0x23,0x0,0x96\n"
        "  .cfi_escape 0x16,16,4,0x38,0x1c,0x94,8; nop; ret; .cfi_endproc\n");
#define OBSERVE(work) do { FLAGS("trace_on"); work; FLAGS("trace_off"); } while (0)
#define SNAPSHOT_SIGNAL SIGTRAP
static const char with_frame[] = "\x55\x48\x89\xe5\x6a\x00\x6a\x00\xff\xd7\xc9\xc3";
static const char frameless[] = "\x48\x83\xec\x18\xff\xd7\x48\x83\xc4\x18\xc3";
static const char like_python[] = "\x48\x83\xec\x08\xff\xd7\x48\x83\xc4\x08\xc3";
#else
static void roundabout(void) {}
static void set_timer(long us) { setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, us}}, NULL); }
#define OBSERVE(work) \
    for (int seen = -1; taken < TIMED_SNAPSHOTS; ) { if (seen != taken) seen = taken, set_timer(200); work; } \
    set_timer(0)
#define SNAPSHOT_SIGNAL SIGALRM
/* The frame record lies at the bottom of a larger frame. */
static const char with_frame[] = "\xfd\x7b\xbd\xa9\xfd\x03\x00\x91\x00\x00\x3f\xd6\xfd\x7b\xc3\xa8\xc0\x03\x5f\xd6";
static const char frameless[] = "\xfe\x0f\x1f\xf8\x00\x00\x3f\xd6\xfe\x07\x41\xf8\xc0\x03\x5f\xd6";
static const char like_python[] = "\xfd\x7b\xbf\xa9\xfd\x03\x00\x91\x00\x00\x3f\xd6\xfd\x7b\xc1\xa8\xc0\x03\x5f\xd6";
/* What the kernel's vdso holds, and an emulator lacks. */
void signal_return(void);
__asm__(".text; .globl signal_return; nop\nsignal_return: mov x8, #139; svc #0; nop\n");
#endif

static KEEP int compare(const void *a, const void *b) { return *(int *)a - *(int *)b; }

static KEEP void realigned(int count) {
    _Alignas(64) int numbers[4] = {3, count, 1, 2};
    char *text = alloca(count + 32);
    qsort(numbers, 4, sizeof *numbers, compare);
    sink += snprintf(text, 32, "%d", numbers[0]);
}

static KEEP int recurse(int depth) {
    if (!depth) realigned(sink & 7);
    else sink += recurse(depth - 1) * depth;
    return sink;
}

static KEEP void work(void) {
    unsigned cpu;
    recurse(3);
    roundabout();
    getcpu(&cpu, NULL);
    sink += time(NULL) + atoi("12");
}

static KEEP void observed(void) { OBSERVE(work()); }
static void on_signal(int signal) { observed(); sink++; }

static KEEP void run_native(void) { observed(); sink++; }

static KEEP void run_signal(void) {
    struct sigaction action = {.sa_handler = on_signal};
#ifdef __aarch64__
    action.sa_flags = SA_OWN_RESTORER, action.sa_restorer = signal_return;
#endif
    sigaction(SIGUSR1, &action, NULL);
    raise(SIGUSR1);
    sink++;
}

static KEEP void run_jit(const char *code, size_t size) {
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, size);
    __builtin___clear_cache(page, page + size);
    printf("%lu %zu %lu anonymous\n", (uintptr_t)page, size - 1, (uintptr_t)page);
    ((void (*)(void (*)(void)))page)(observed);
    sink++;
}

static int print_mappings(struct dl_phdr_info *module, size_t size, void *unused) {
    for (const ElfW(Phdr) *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum; part++)
        if (part->p_type == PT_LOAD && part->p_flags & PF_X)
            printf("%lu %lu %lu %s\n", module->dlpi_addr + part->p_vaddr, part->p_memsz, part->p_offset,
                   *module->dlpi_name ? module->dlpi_name : "program");
    return 0;
}

int main(int argc, char **argv) {
    void *frame;
    backtrace(&frame, 1); /* loads libgcc, which a signal handler must not */
    output = open(argv[1], O_WRONLY | O_CREAT | O_TRUNC, 0600);
    sigaction(SNAPSHOT_SIGNAL, &(struct sigaction){.sa_sigaction = snapshot, .sa_flags = SA_SIGINFO}, NULL);
    if (!strcmp(argv[2], "native")) run_native();
    else if (!strcmp(argv[2], "signal")) run_signal();
    else if (!strcmp(argv[2], "jit")) run_jit(with_frame, sizeof with_frame);
    else if (!strcmp(argv[2], "jit-frameless")) run_jit(frameless, sizeof frameless);
    else run_jit(like_python, sizeof like_python);
    return dl_iterate_phdr(print_mappings, NULL);
}
