/* A plug-in whose work is in the function that NAME stands for, which it calls through its PLT. */

unsigned long NAME(unsigned long state) { return (state ^ state >> 7) * 31013; }

unsigned long enter(unsigned long turns) {
    unsigned long state = 1;
    for (unsigned long turn = 0; turn < turns; turn++)
        state = NAME(state) ^ turn;
    return state;
}
