/* The judge's command line, and the verdict that it prints. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "judge.h"

static char context[64];

void fail(const char *what) {
    fprintf(stderr, "job-shop-judge: cannot %s: %m\n", what);
    exit(1);
}

void reject(const char *format, ...) {
    char reason[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    printf("{\"combined_score\": 0, \"valid\": false, \"feedback\": \"%s", context);
    /* The reason quotes the solution's text, which must stay inside the JSON string. */
    for (const unsigned char *at = (const unsigned char *)reason; *at; at++)
        printf(*at < ' ' || *at > '~' || *at == '"' || *at == '\\' ? "\\u%04x" : "%c", *at);
    puts("\"}");
    exit(0);
}

static void reject_build(const char *log_path) {
    char log[3072] = "";
    FILE *file = fopen(log_path, "r");
    if (!file) fail("read the compiler's log");
    size_t length = fread(log, 1, sizeof log - 1, file);
    reject("the program does not compile:\n%s", length ? log : "gcc was stopped");
}

static void score(const char *program) {
    int ends[INSTANCES], bounds[INSTANCES];
    double total = 0;
    for (int i = 0; i < INSTANCES; i++) {
        struct shop shop = make_shop(i);
        snprintf(context, sizeof context, "instance %d (%d x %d): ", i, shop.jobs, shop.machines);
        FILE *schedule = run_solution(program, &shop);
        ends[i] = makespan(&shop, schedule);
        bounds[i] = lower_bound(&shop);
        total += (double)bounds[i] / ends[i];
        fclose(schedule);
    }
    printf("{\"combined_score\": %.12f, \"valid\": true", total / INSTANCES);
    for (int i = 0; i < INSTANCES; i++) printf(", \"makespan_%d\": %d", i, ends[i]);
    printf(", \"feedback\": \"");
    for (int i = 0; i < INSTANCES; i++)
        printf("%sinstance %d: makespan %d, lower bound %d", i ? "\\n" : "", i, ends[i], bounds[i]);
    puts("\"}");
}

int main(int argc, char **argv) {
    const char *mode = argc == 3 ? argv[1] : "";
    if (strcmp(mode, "--score") == 0) {
        score(argv[2]);
    } else if (strcmp(mode, "--reject") == 0) {
        reject_build(argv[2]);
    } else if (strcmp(mode, "--instance") == 0 && strlen(argv[2]) == 1 && argv[2][0] >= '0' &&
               argv[2][0] < '0' + INSTANCES) {
        struct shop shop = make_shop(atoi(argv[2]));
        print_shop(&shop, stdout);
    } else {
        fputs("usage: job-shop-judge --instance 0..3 | --score PROGRAM | --reject LOG\n", stderr);
        return 2;
    }
    return 0;
}
