//! The work as a benchmark of gungraun's.

use gungraun::{library_benchmark, library_benchmark_group, main};

#[library_benchmark]
fn render() {
    peers::render_100_times();
}

library_benchmark_group!(name = group; benchmarks = render);
main!(library_benchmark_groups = group);
