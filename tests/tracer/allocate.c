/* Reports blocks as PyTorch's allocator would, with no GPU, for tests of what surrounds them.
 * Its arguments are actions, done in order; see main(). */
#include <alloca.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define BLOCK 512
#define WINDOW 64
#define THREADS 16
#define DEVICES 4
#define CUDA(index) ((index) << 8 | 1)

__attribute__((weak)) void
report(uintptr_t address, int64_t bytes, int64_t allocated, int64_t reserved,
       int device) __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
__attribute__((weak)) void
report_failure(int64_t bytes, int64_t allocated, int64_t reserved,
               int device) __asm__("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE");

static struct {
    pthread_mutex_t lock;
    int64_t allocated;
} devices[DEVICES + 1]; /* the last is for children, who may find the others locked */
static long own_count, *event_count = &own_count;

static void event(int device, uintptr_t address, int64_t bytes)
{
    pthread_mutex_lock(&devices[device].lock);
    errno = EDOM;
    report(address, bytes, devices[device].allocated += bytes, 0, CUDA(device));
    if (errno != EDOM)
        abort();
    pthread_mutex_unlock(&devices[device].lock);
    __atomic_fetch_add(event_count, 1, __ATOMIC_SEQ_CST);
}

static void pairs(int device, uintptr_t base, long count)
{
    for (long i = 0; i < count; i++) {
        event(device, base + i % WINDOW * BLOCK, BLOCK);
        event(device, base + i % WINDOW * BLOCK, -BLOCK);
    }
}

/* The two callers leave the innermost frame at one address, and the second finds the first's return
 * addresses still lying in its own unused space. Each tells its name by its block's size. */
static __attribute__((noinline)) void variable_frame(uintptr_t bottom, int64_t bytes)
{
    char *space = alloca((uintptr_t)__builtin_frame_address(0) - bottom);
    __asm__ volatile("" : : "r"(space) : "memory");
    event(0, 0x10000, bytes);
    event(0, 0x10000, -bytes);
    __asm__ volatile("" : : "r"(space) : "memory");
}

static __attribute__((noinline)) void deep_caller(uintptr_t bottom)
{
    char space[1024];
    variable_frame(bottom, 2 * BLOCK);
    __asm__ volatile("" : : "r"(space) : "memory");
}

static __attribute__((noinline)) void shallow_caller(uintptr_t bottom)
{
    variable_frame(bottom, BLOCK);
    __asm__ volatile("" ::: "memory");
}

static void *work(void *number)
{
    pairs((intptr_t)number % DEVICES, 0x100000 * (1 + (uintptr_t)number), 2000);
    return NULL;
}

static void run_child(long count)
{
    int status = 0;
    if (!fork()) {
        pairs(DEVICES, 0x10000, count);
        exit(0);
    }
    if (wait(&status) < 0 || status)
        exit(70);
}

static void fork_among_threads(long forks)
{
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, (void *)i);
    for (long i = 0; i < forks; i++)
        run_child(10);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void *work_forever(void *unused)
{
    for (;;)
        work(unused);
}

/* As a daemon does, and then its own file takes every number. */
static void replace_descriptors(const char *path)
{
    for (int i = 3; i < 300; i++)
        close(i);
    int own = open(path, O_RDWR | O_CREAT, 0666);
    for (int i = own + 1; i < 300; i++)
        dup2(own, i);
}

/* Exits with 71 if anyone else reads, writes or closes one of them. */
static void check_descriptors(void)
{
    for (int i = 3; i < 300; i++)
        if (lseek(i, 0, SEEK_CUR) != 0)
            _exit(71);
}

static void *replace_forever(void *path)
{
    for (;;) {
        replace_descriptors(path);
        check_descriptors();
    }
}

static void list_descriptors_and_signals(void)
{
    for (int i = 0; i < 1024; i++)
        if (fcntl(i, F_GETFD) >= 0)
            printf("descriptor %d\n", i);
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int i = 1; i < 32; i++) {
        struct sigaction action;
        sigaction(i, NULL, &action);
        printf("signal %d: %s, flags %x, blocked %d\n", i, action.sa_handler ? "set" : "default",
               action.sa_flags & (SA_SIGINFO | SA_RESTART | SA_RESETHAND | SA_NODEFER),
               sigismember(&blocked, i));
    }
}

static void say_caught(int number)
{
    if (write(STDOUT_FILENO, "caught\n", strlen("caught\n")) < 0)
        _exit(number);
}

static void leave_with_signal_number(int number)
{
    _exit(number);
}

static void handle_bus_error(const char *how)
{
    if (!strcmp(how, "signal"))
        signal(SIGBUS, say_caught);
    else if (!strcmp(how, "once"))
        sysv_signal(SIGBUS, say_caught);
    else if (!strcmp(how, "sigaction"))
        sigaction(SIGBUS, &(struct sigaction){.sa_handler = say_caught}, NULL);
    else
        signal(SIGBUS, strcmp(how, "ignore") ? SIG_DFL : SIG_IGN);
}

/* Runs `$PROGRAM -c 'echo $0 $WHO' word`, and returns if that fails. */
static void replace_program(const char *how)
{
    char *path = getenv("PROGRAM");
    char *words[] = {"sh", "-c", "echo $0 $WHO", "word", NULL};
    char *variables[] = {"WHO=given", NULL};
    if (!strcmp(how, "execl"))
        execl(path, words[0], words[1], words[2], words[3], NULL);
    else if (!strcmp(how, "execlp"))
        execlp(path, words[0], words[1], words[2], words[3], NULL);
    else if (!strcmp(how, "execle"))
        execle(path, words[0], words[1], words[2], words[3], NULL, variables);
    else if (!strcmp(how, "execv"))
        execv(path, words);
    else if (!strcmp(how, "execvp"))
        execvp(path, words);
    else if (!strcmp(how, "execve"))
        execve(path, words, variables);
    else if (!strcmp(how, "execvpe"))
        execvpe(path, words, variables);
    else if (!strcmp(how, "fexecve"))
        fexecve(open(path, O_RDONLY), words, variables);
    if (errno != ENOENT)
        abort();
}

/* As Python's subprocess does, the child first resets the handlers. */
static void run_vfork_child(const char *how)
{
    if (!vfork()) {              /* NOLINT(*vfork*) */
        signal(SIGBUS, SIG_DFL); /* NOLINT(*Vfork*) */
        if (strcmp(how, "_exit") != 0)
            replace_program(how);
        _exit(0);
    }
    wait(NULL);
}

static void touch_beyond_end(const char *path)
{
    int empty = open(path, O_RDWR | O_CREAT, 0666);
    *(volatile char *)mmap(NULL, 1, PROT_WRITE, MAP_SHARED, empty, 0) = 1;
}

#define IS(name) (!strcmp(action, name))

int main(int count, char **arguments)
{
    for (int i = 1; i + 1 < count; i += 2) {
        const char *action = arguments[i];
        const char *text = arguments[i + 1];
        long number = strtol(text, NULL, 10);
        if (IS("pairs")) {
            pairs(0, 0x10000, number);
        } else if (IS("spike")) {
            event(0, 0x40000000, number);
            event(0, 0x40000000, -number);
        } else if (IS("fail")) {
            report_failure(number, devices[0].allocated, 0, CUDA(0));
        } else if (IS("failures")) {
            while (number--)
                report_failure(BLOCK, devices[0].allocated, 0, CUDA(0));
        } else if (IS("count-in")) {
            event_count = mmap(NULL, sizeof(long), PROT_WRITE, MAP_SHARED, open(text, O_RDWR), 0);
        } else if (IS("frames")) {
            for (long round = 0; round < 2 * number; round++)
                (round % 2 ? shallow_caller : deep_caller)((uintptr_t)&number - 8192);
        } else if (IS("child")) {
            run_child(number);
        } else if (IS("threads")) {
            fork_among_threads(number);
        } else if (IS("background")) {
            pthread_create(&(pthread_t){0}, NULL, work_forever, (void *)number);
        } else if (IS("replace-descriptors")) {
            replace_descriptors(text);
        } else if (IS("keep-replacing-descriptors")) {
            replace_descriptors(text);
            pthread_create(&(pthread_t){0}, NULL, replace_forever, (void *)text);
        } else if (IS("check-descriptors")) {
            check_descriptors();
        } else if (IS("replace-stderr")) {
            dup2(open(text, O_WRONLY | O_CREAT, 0666), STDERR_FILENO);
        } else if (IS("list")) {
            list_descriptors_and_signals();
        } else if (IS("handle-bus-error")) {
            handle_bus_error(text);
        } else if (IS("leave-on")) {
            signal((int)number, leave_with_signal_number);
        } else if (IS("exec")) {
            replace_program(text);
        } else if (IS("vfork")) {
            run_vfork_child(text);
        } else if (IS("rename")) {
            rename("trace.bin", text);
        } else if (IS("bus-error")) {
            touch_beyond_end(text);
        } else if (IS("truncate")) {
            if (truncate(text, 0))
                return 70;
        } else if (IS("locale")) {
            if (!setlocale(LC_ALL, text))
                return 70;
        } else if (IS("say")) {
            puts(text);
            fflush(stdout);
        } else if (IS("wait")) {
            getchar();
        } else if (IS("signal")) {
            raise((int)number);
        } else if (IS("_Exit")) {
            _Exit((int)number);
        } else if (IS("quick_exit")) {
            quick_exit((int)number);
        } else if (IS("_exit")) {
            _exit((int)number);
        } else {
            return IS("exit") ? (int)number : 64;
        }
    }
    return 0;
}
