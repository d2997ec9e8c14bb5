/* Threads that wait in C, so that work reaches them in a fraction of a microsecond. Member 0 leads. */
#pragma once

#include "task.h"

typedef struct Crew Crew;

/* NULL if memory is short. */
Crew *new_crew(int size);
void free_crew(Crew *crew);

/* For the others: runs pieces of the leader's tasks until this member is called out. */
void serve(Crew *crew, int member);

/* The rest are for the leader. This makes members 1 to `count` - 1 return from `serve`. */
void call_out(Crew *crew, int count);

/* Returns when all that were called out serve again. */
void await_return(Crew *crew);

/* Runs a task on up to `members` threads. Pieces that no other takes in time are the leader's. */
void share(Crew *crew, const Task *task, int members);
