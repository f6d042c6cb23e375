#include <stdio.h>

enum { INSTANCES = 4, MAX_JOBS = 30, MAX_MACHINES = 20 };

struct shop {
    int jobs, machines;
    int machine[MAX_JOBS][MAX_MACHINES], duration[MAX_JOBS][MAX_MACHINES];
};

/* shop.c: the problem. */
struct shop make_shop(int instance);
void print_shop(const struct shop *shop, FILE *to);
int lower_bound(const struct shop *shop);
/* Rejects a schedule that is not complete and well formed. */
int makespan(const struct shop *shop, FILE *schedule);

/* run.c: returns what the program printed. Rejects one that fails or takes too long. */
FILE *run_solution(const char *program, const struct shop *shop);

/* main.c: prints an invalid verdict and exits with status 0. */
_Noreturn void reject(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* main.c: a fault of the judge's own, which gives no verdict. */
_Noreturn void fail(const char *what);
