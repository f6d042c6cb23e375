/* The instances, and the rules that a schedule must follow. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "judge.h"

static int max(int a, int b) { return a > b ? a : b; }

/* Not rand(), so that the instances are the same with every C library. */
static int draw(uint64_t *state, int below) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (int)((*state >> 33) % (uint64_t)below);
}

struct shop make_shop(int instance) {
    static const int sizes[INSTANCES][2] = {{15, 15}, {20, 15}, {20, 20}, {30, 20}};
    struct shop shop = {.jobs = sizes[instance][0], .machines = sizes[instance][1]};
    uint64_t state = 1000 + (uint64_t)instance;
    for (int job = 0; job < shop.jobs; job++)
        for (int step = 0; step < shop.machines; step++) {
            int other = draw(&state, step + 1);
            shop.machine[job][step] = shop.machine[job][other];
            shop.machine[job][other] = step;
            shop.duration[job][step] = 1 + draw(&state, 99);
        }
    return shop;
}

void print_shop(const struct shop *shop, FILE *to) {
    fprintf(to, "%d %d\n", shop->jobs, shop->machines);
    for (int job = 0; job < shop->jobs; job++)
        for (int step = 0; step < shop->machines; step++)
            fprintf(to, "%d %d%c", shop->machine[job][step], shop->duration[job][step],
                    step + 1 < shop->machines ? ' ' : '\n');
}

int lower_bound(const struct shop *shop) {
    int bound = 0, job_work[MAX_JOBS] = {0}, machine_work[MAX_MACHINES] = {0};
    for (int job = 0; job < shop->jobs; job++)
        for (int step = 0; step < shop->machines; step++) {
            int duration = shop->duration[job][step];
            bound = max(bound, job_work[job] += duration);
            bound = max(bound, machine_work[shop->machine[job][step]] += duration);
        }
    return bound;
}

int makespan(const struct shop *shop, FILE *schedule) {
    int done[MAX_JOBS] = {0}, job_free[MAX_JOBS] = {0}, machine_free[MAX_MACHINES] = {0};
    int end = 0, placed = 0, operations = shop->jobs * shop->machines;
    char word[17];
    for (; fscanf(schedule, "%16s", word) == 1; placed++) {
        size_t digits = strspn(word, "0123456789");
        if (digits == 0 || digits > 4 || word[digits] || atoi(word) >= shop->jobs)
            reject("item %d of the output, '%s', is not a job from 0 to %d", placed + 1, word,
                   shop->jobs - 1);
        int job = atoi(word), step = done[job]++;
        if (step == shop->machines) reject("job %d appears more than %d times", job, step);
        int machine = shop->machine[job][step];
        int finish = max(job_free[job], machine_free[machine]) + shop->duration[job][step];
        job_free[job] = machine_free[machine] = finish;
        end = max(end, finish);
    }
    if (placed < operations) reject("the output has %d of %d operations", placed, operations);
    return end;
}
