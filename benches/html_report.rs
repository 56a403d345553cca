//! How long the HTML pages take to load and to react with 10,000 rows, in headless Chromium.

#[path = "../tests/formats/browser.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod browser;
#[path = "../tests/formats/samples.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod samples;
#[path = "../tests/formats/tools.rs"]
mod tools;

use std::ffi::OsString;

use browser::Browser;
use perfscope::{Format, Profile};

/// A name, and what to do in each round. Odd rounds undo even ones.
type Action = (&'static str, &'static str);

const ON_BOTH_PAGES: [Action; 6] = [
    ("scroll", "scrollTree(isOdd ? 0 : 1e9)"),
    ("sort", "one('#tree th + th button').click()"),
    (
        "switch event",
        "press('#measures', isOdd ? 'task-clock' : 'page-faults')",
    ),
    ("filter", "set('#filter', isOdd ? '' : 'r1', 'input')"),
    ("select", "key(isOdd ? 'Home' : 'End')"),
    ("zoom", "(isOdd ? one('#unzoom') : frameOf('r1')).click()"),
];
const ON_A_REPORT: [Action; 2] = [
    (
        "switch group",
        "set('#group', isOdd ? 'Every thread' : 'worker-1', 'change')",
    ),
    ("switch view", "press('#views', isOdd ? 'Tree' : 'Flat')"),
];
const ON_A_COMPARISON: [Action; 1] = [("switch view", "press('#views', isOdd ? 'Tree' : 'List')")];

/// In milliseconds: the median of five loads, and then that of ten rounds of each action, through layout.
fn time(browser: &Browser, page: &str, actions: &[Action]) -> Vec<f64> {
    let mut tab = browser.open(page);
    let load: &str = "return performance.getEntriesByType('navigation')[0].domComplete;";
    let mut loads: [f64; 5] = [(); 5].map(|()| {
        tab.show(page);
        tab.run(load).as_f64().unwrap()
    });
    loads.sort_by(f64::total_cmp);
    let steps = actions.iter().map(|(_, action)| {
        format!(
            "const settled = () => (document.body.offsetHeight, performance.now());
            return Array.from({{ length: 10 }}, (_, round) => {{
                const [isOdd, start] = [round % 2 === 1, settled()];
                {action};
                return settled() - start;
            }}).sort((a, b) => a - b)[5];"
        )
    });
    let times = steps.map(|steps| tab.run(&steps).as_f64().unwrap());
    [loads[2]].into_iter().chain(times).collect()
}

fn comparison_with_itself(profile: &Profile) -> String {
    let folder = tempfile::tempdir().unwrap();
    let [saved, page] = ["run.json", "diff.html"].map(|name| folder.path().join(name));
    profile.save(&saved).unwrap();
    let [saved, page] = [&saved, &page].map(|file| file.to_str().unwrap());
    perfscope_cli::run(["perfscope", "diff", saved, saved, "-o", page].map(OsString::from));
    std::fs::read_to_string(page).unwrap()
}

fn print_times(browser: &Browser, title: &str, render: fn(&Profile) -> String, own: &[Action]) {
    let actions: Vec<Action> = [&ON_BOTH_PAGES, own].concat();
    let [few, many] = [100, 10_000].map(|rows| {
        let page: String = render(&samples::large(rows, 16));
        println!(
            "{title}, {rows} rows on 16 threads: {} kB",
            page.len() / 1000
        );
        time(browser, &page, &actions)
    });
    println!(
        "\n{:12} {:>11} {:>11} {:>6}",
        "", "100 rows", "10,000 rows", "ratio"
    );
    let names = ["load"].into_iter().chain(actions.iter().map(|it| it.0));
    for ((name, few), many) in names.zip(few).zip(many) {
        println!("{name:12} {few:8.0} ms {many:8.0} ms {:6.1}", many / few);
    }
    println!();
}

fn main() {
    let Some(browser) = Browser::find() else {
        return;
    };
    print_times(
        &browser,
        "report",
        |it| it.render(Format::Html),
        &ON_A_REPORT,
    );
    print_times(
        &browser,
        "comparison",
        comparison_with_itself,
        &ON_A_COMPARISON,
    );
}
