//! `perf stat` for a function.
