/* A shared library whose faults come from known lines. Each first write to a page is one. */

#define APART __attribute__((noinline, visibility("hidden")))

static inline __attribute__((always_inline)) void poke(volatile char *page) {
    *page = 1; /* the faulting line */
}

/* It calls nothing, so it has no frame, even when its callers do. */
APART void WRITER(char *page) { poke(page); }

APART void middle(char *start, long pages, long page_size) {
    for (long page = 0; page < pages; page++)
        WRITER(start + page * page_size);
}

int outer(char *start, long pages, long page_size) {
    middle(start, pages, page_size);
    return 1;
}

/* The bits of `route` choose the functions through which the fault is reached. */
#define TURN(name)                                                                                  \
    APART int name(char *page, long route) {                                                        \
        return (route < 2 ? (*page = 1) : (route & 1 ? left : right)(page, route >> 1)) + route;    \
    }
APART int left(char *page, long route);
APART int right(char *page, long route);
TURN(left)
TURN(right)

/* No two of its faults ever have the same call chain. */
int wander(char *start, long pages, long page_size) {
    static long route = 1L << 60;
    for (long page = 0; page < pages; page++)
        left(start + page * page_size, route++);
    return 1;
}

#if defined __x86_64__ && defined MISLEADING
APART int decoy(int number) { return number * 3; }

/* Keeps data in the frame pointer's register which looks just like a frame in `decoy`. */
int misleading(char *start, long pages, long page_size) {
    char *frame[2] = {0, (char *)decoy + 1};
    for (long page = 0; page < pages; page++)
        __asm__ volatile("mov %1, %%rbp; movb $1, (%0)"
                         :
                         : "r"(start + page * page_size), "r"(frame)
                         : "rbp", "memory");
    return 1;
}
#endif
