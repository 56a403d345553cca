//! What a `Vec` pays for growing, against one that is given its capacity or is used again.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use perfscope::criterion::Counter;

fn push_all(vec: &mut Vec<u64>, length: u64) {
    for number in 0..length {
        vec.push(number);
    }
    black_box(vec);
}

fn fill(criterion: &mut Criterion<Counter>) {
    let mut group = criterion.benchmark_group("fill");
    // The allocator recycles the smaller from its heap, and gets the larger from the kernel.
    for length in [1_000, 5_000_000] {
        group.throughput(Throughput::Elements(length));
        group.bench_function(BenchmarkId::new("growing", length), |bencher| {
            bencher.iter(|| push_all(&mut Vec::new(), black_box(length)))
        });
        group.bench_function(BenchmarkId::new("preallocated", length), |bencher| {
            bencher.iter(|| push_all(&mut Vec::with_capacity(length as usize), black_box(length)))
        });
        let mut kept: Vec<u64> = Vec::new();
        group.bench_function(BenchmarkId::new("reused", length), |bencher| {
            bencher.iter(|| {
                kept.clear();
                push_all(&mut kept, black_box(length))
            })
        });
    }
}

criterion_group! {
    name = benches;
    config = Counter::new("instructions")
        .fallback("task-clock")
        .events("page-faults,cycles,branches,branch-misses")
        .into_criterion();
    targets = fill
}
criterion_main!(benches);
