#define _POSIX_C_SOURCE 200809L
#include "crew.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

/* A waiting thread spins for a few microseconds, then offers its core to others for about a millisecond, then sleeps. */
enum { SPINS = 200, YIELDS = 2000 };
/* A long task comes in more pieces than threads, so that a slowed core takes fewer. It counts in `most_pieces`. */
enum { PIECES_EACH = 4, LONG_TASK = 48 };

typedef struct {
    /* The next of its own pieces, and the end of them. Others take them when they have run out. */
    _Alignas(64) atomic_ulong next, end;
    atomic_bool is_called;
    bool was_called;
} Member;

struct Crew {
    int size;
    pthread_mutex_t lock;
    pthread_cond_t change;
    atomic_int sleepers, absent;
    /* Pieces are numbered on through all tasks, so a thread that comes late can take none that is over. */
    _Alignas(64) const Task *task;
    unsigned long first;
    int pieces;
    atomic_int members;
    atomic_ulong issued;
    _Alignas(64) atomic_ulong finished;
    Member member[];
};

Crew *new_crew(int size) {
    Crew *crew = aligned_alloc(_Alignof(Crew), sizeof(Crew) + size * sizeof(Member));
    if (!crew) return NULL;
    *crew = (Crew){.size = size};
    for (int i = 0; i < size; i++) crew->member[i] = (Member){0};
    pthread_mutex_init(&crew->lock, NULL);
    pthread_cond_init(&crew->change, NULL);
    return crew;
}

void free_crew(Crew *crew) { free(crew); }

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#define AWAIT(crew, condition) \
    for (int tries = 0; !(condition); tries++) { \
        if (tries < SPINS) relax(); \
        else if (tries < SPINS + YIELDS) sched_yield(); \
        else { \
            pthread_mutex_lock(&crew->lock); \
            crew->sleepers++; \
            while (!(condition)) pthread_cond_wait(&crew->change, &crew->lock); \
            crew->sleepers--; \
            pthread_mutex_unlock(&crew->lock); \
        } \
    }

static void announce(Crew *crew) {
    if (!crew->sleepers) return;
    pthread_mutex_lock(&crew->lock);
    pthread_cond_broadcast(&crew->change);
    pthread_mutex_unlock(&crew->lock);
}

/* Its own first: those are the rows or channels that it had in the last task, and still has in its cache. */
static void take_pieces(Crew *crew, int taker) {
    const int members = crew->members;
    for (int i = 0; i < members && taker < members; i++) {
        Member *owner = &crew->member[(taker + i) % members];
        for (unsigned long piece = owner->next; piece < owner->end; piece = owner->next) {
            if (!atomic_compare_exchange_strong(&owner->next, &piece, piece + 1)) continue;
            run_piece(crew->task, (int)(piece - crew->first), crew->pieces);
            if (++crew->finished == crew->issued) announce(crew);
        }
    }
}

void share(Crew *crew, const Task *task, int members) {
    if (members > crew->size) members = crew->size;
    if (members > task->most_pieces) members = task->most_pieces;
    if (members < 2) {
        task->run(task);
        return;
    }
    int each = task->most_pieces / members / LONG_TASK;
    each = each < 1 ? 1 : each > PIECES_EACH ? PIECES_EACH : each;
    crew->task = task, crew->first = crew->issued, crew->pieces = each * members, crew->members = members;
    for (int i = 0; i < members; i++) {
        crew->member[i].next = crew->first + i * each;
        crew->member[i].end = crew->first + (i + 1) * each;
    }
    crew->issued += crew->pieces;
    announce(crew);
    take_pieces(crew, 0);
    AWAIT(crew, crew->finished == crew->issued)
}

void serve(Crew *crew, int member) {
    Member *self = &crew->member[member];
    if (self->was_called && --crew->absent == 0) announce(crew);
    while (!self->is_called) {
        const unsigned long seen = crew->issued;
        take_pieces(crew, member);
        AWAIT(crew, self->is_called || crew->issued != seen)
    }
    self->is_called = false;
    self->was_called = true;
}

void call_out(Crew *crew, int count) {
    for (int i = 1; i < count && i < crew->size; i++) {
        crew->absent++;
        crew->member[i].is_called = true;
    }
    announce(crew);
}

void await_return(Crew *crew) { AWAIT(crew, crew->absent == 0) }
