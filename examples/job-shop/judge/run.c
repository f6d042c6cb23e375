/* Runs a solution as its own user, under limits, with files for its input and output. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "judge.h"

enum { SECONDS = 3, MEMORY_BYTES = 1 << 30, FILE_BYTES = 1 << 20 };

static void interrupt_wait(int signal) { (void)signal; }

static _Noreturn void become_solution(const char *program, FILE *input, FILE *output) {
    struct rlimit memory = {MEMORY_BYTES, MEMORY_BYTES}, file = {FILE_BYTES, FILE_BYTES};
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    /* Stderr too is replaced, since it may be the same file as the judge's stdout. */
    if (dup2(fileno(input), 0) >= 0 && dup2(fileno(output), 1) >= 0 && dup2(nowhere, 2) >= 0 &&
        setpgid(0, 0) == 0 && setrlimit(RLIMIT_AS, &memory) == 0 &&
        setrlimit(RLIMIT_FSIZE, &file) == 0)
        execlp("sandbox-run", "sandbox-run", "--", program, (char *)NULL);
    _exit(127);
}

FILE *run_solution(const char *program, const struct shop *shop) {
    /* Named files, since tmpfile() ignores $TMPDIR, which is the working directory. */
    FILE *input = fopen("input.txt", "w+e"), *output = fopen("output.txt", "w+e");
    if (!input || !output) reject("cannot make input.txt and output.txt; leave them alone");
    unlink("input.txt");
    unlink("output.txt");
    print_shop(shop, input);
    if (fseek(input, 0, SEEK_SET) != 0) fail("write the instance");

    pid_t child = fork();
    if (child < 0) fail("start the solution");
    if (child == 0) become_solution(program, input, output);

    int status;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt_wait}, NULL);
    alarm(SECONDS);
    int ended = waitpid(child, &status, 0) == child;
    alarm(0);
    kill(-child, SIGKILL);
    if (!ended) {
        kill(child, SIGKILL);
        reject("the program ran for more than %d seconds", SECONDS);
    }
    if (WIFSIGNALED(status)) reject("the program died: %s", strsignal(WTERMSIG(status)));
    if (WEXITSTATUS(status)) reject("the program exited with status %d", WEXITSTATUS(status));
    fclose(input);
    rewind(output);
    return output;
}
