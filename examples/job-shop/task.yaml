name: job-shop
description: |
  Write a C program that schedules a job shop so that the last job ends as early as possible.

  Each job visits every machine once, in its own order. A machine works on one job at a time and is
  never interrupted.

  Input, on stdin: the numbers of jobs and of machines, then a line for each job with a pair
  "machine duration" for each of its operations, in order. Jobs and machines count from 0.

  Output, on stdout: jobs x machines job numbers, separated by white space. The k-th mention of a
  job stands for its k-th operation. Operations are placed in the order printed, each as soon as its
  job's previous operation and its machine's previous operation have ended.

  There are four instances, from 15 x 15 to 30 x 20. `job-shop-judge --instance N` prints one (N is
  0 to 3). Each earns (a lower bound) / (your makespan), and the score is the mean. The bound is the
  longest job or the busiest machine, so a score of 1 may be out of reach.

  The program is built with `gcc -O2 -std=gnu17 solution.c -lm`. It has 3 seconds of wall time and
  1 GiB for each instance, must exit with status 0, and must print the same schedule every time: stop
  a search after a number of steps, not by the clock.
solution: solution.c
scorer:
  command: [./score.sh]
  timeout: 60s
  isolation: sealed # so the scorer can reach the solution only through sandbox-run
environment:
  dockerfile: Dockerfile
agent:
  turns: 50
