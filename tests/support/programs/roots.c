// Spins in main, in a thread and, with glibc, in a coroutine.
#include <pthread.h>
#include <ucontext.h>

__attribute__((noinline)) static void spin(void) {
    for (volatile int i = 0; i < 30000000; i++) {}
}

static void *in_thread(void *unused) {
    spin();
    return unused;
}

#ifdef __GLIBC__
static void in_coroutine(void) { spin(); }

static void run_coroutine(void) {
    static char stack[1 << 16];
    static ucontext_t caller, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, in_coroutine, 0);
    swapcontext(&caller, &coroutine);
}
#else
static void run_coroutine(void) {}
#endif

int main(void) {
    pthread_t thread;
    spin();
    pthread_create(&thread, 0, in_thread, 0);
    pthread_join(thread, 0);
    run_coroutine();
    return 0;
}
