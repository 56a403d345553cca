//! How long the HTML report takes to load and to react with 10,000 rows, in headless Chromium.

#[path = "../tests/formats/browser.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod browser;
#[path = "../tests/formats/samples.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod samples;
#[path = "../tests/formats/tools.rs"]
mod tools;

/// Each action is timed through layout, and the median of nine is kept.
const STEPS: &str = "
    const settled = () => (document.body.offsetHeight, performance.now());
    const load = settled();
    const time = (action) => Array.from({ length: 9 }, (_, round) => {
        const start = performance.now();
        action(round);
        return settled() - start;
    }).sort((a, b) => a - b)[4];
    return Object.entries({
        load,
        scroll: time((round) => scrollTree(round * 30000)),
        sort: time(() => press('#tree', 'page-faults')),
        'switch event': time((round) => press('#measures', round % 2 ? 'wall time' : 'page-faults')),
        filter: time((round) => set('#filter', round % 2 ? 'r' : 'r1', 'input')),
    }).map(([action, ms]) => `${action} ${ms.toFixed(0)} ms`).join(', ');";

fn main() {
    let Some(browser) = browser::Browser::find() else {
        return;
    };
    for threads in [1, 100] {
        let page = samples::large(threads).render(perfscope::Format::Html);
        let times = browser.run(&page, STEPS);
        let megabytes = page.len() as f64 / 1e6;
        println!(
            "10,000 rows, {threads} thread(s), {megabytes:.1} MB: {}",
            times.as_str().unwrap()
        );
    }
}
