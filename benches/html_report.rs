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
    const load = performance.getEntriesByType('navigation')[0].loadEventEnd;
    const time = (action) => Array.from({ length: 9 }, (_, round) => {
        const start = performance.now();
        action(round);
        return settled() - start;
    }).sort((a, b) => a - b)[4];
    return [
        load,
        time((round) => scrollTree(round % 2 ? 0 : 1e9)),
        time(() => press('#tree', 'page-faults')),
        time((round) => press('#measures', round % 2 ? 'wall time' : 'page-faults')),
        time((round) => set('#filter', round % 2 ? 'r' : 'r1', 'input')),
        time((round) => (set('#filter', '', 'input'), key(round % 2 ? 'Home' : 'End'))),
        time((round) => (round % 2 ? one('#unzoom') : frameOf('r1')).click()),
        time((round) => set('#group', round % 2 ? 'Every thread' : 'worker-1', 'change')),
        (set('#group', 'Every thread', 'change'), time((round) => press('#views', round % 2 ? 'Tree' : 'Flat'))),
        time(() => press('#tree', 'page-faults')),
    ];";
const ACTIONS: [&str; 10] = [
    "load",
    "scroll",
    "sort",
    "switch event",
    "filter",
    "select",
    "zoom",
    "switch group",
    "switch view",
    "sort flat",
];

fn main() {
    let Some(browser) = browser::Browser::find() else {
        return;
    };
    let [few, many] = [100, 10_000].map(|rows| {
        let page = samples::large(rows, 16).render(perfscope::Format::Html);
        println!("{rows} rows on 16 threads: {} kB", page.len() / 1000);
        serde_json::from_value::<[f64; 10]>(browser.run(&page, STEPS)).unwrap()
    });
    println!(
        "\n{:12} {:>11} {:>11} {:>6}",
        "", "100 rows", "10,000 rows", "ratio"
    );
    for ((action, few), many) in ACTIONS.iter().zip(few).zip(many) {
        println!("{action:12} {few:8.0} ms {many:8.0} ms {:6.1}", many / few);
    }
}
