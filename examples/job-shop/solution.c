/* Takes the jobs in turn: every first operation, then every second one, and so on. */
#include <stdio.h>

#define MAX_JOBS 30
#define MAX_MACHINES 20

static int machine[MAX_JOBS][MAX_MACHINES], duration[MAX_JOBS][MAX_MACHINES];

int main(void) {
    int jobs, machines;
    if (scanf("%d %d", &jobs, &machines) != 2) return 1;
    for (int job = 0; job < jobs; job++)
        for (int step = 0; step < machines; step++)
            if (scanf("%d %d", &machine[job][step], &duration[job][step]) != 2) return 1;

    for (int step = 0; step < machines; step++)
        for (int job = 0; job < jobs; job++) printf("%d\n", job);
    return 0;
}
