//! The HTML report, used in headless Chromium.

use perfscope::{Format, Profile};
use serde_json::{Value, json};

use crate::browser::Browser;
use crate::samples::{self, AWKWARD_NAMES};

pub fn expect(profile: &Profile, steps: &str, expected: Value) {
    if let Some(browser) = Browser::find() {
        assert_eq!(browser.run(&profile.render(Format::Html), steps), expected);
    }
}

#[test]
fn the_tree_sorts_with_the_uncounted_last_either_way() {
    let steps = "
        const after = (column) => (headingOf(column).firstChild.click(), names().join(' '));
        return [names().join(' '), after('wall time'), after('region'), after('instructions'), after('instructions')];";
    let (parse_first, load_first) = ("main parse lex load", "main load parse lex");
    expect(
        &samples::app(),
        steps,
        json!([
            parse_first,
            load_first,
            load_first,
            parse_first,
            parse_first
        ]),
    );
}

#[test]
fn the_tree_collapses_filters_and_follows_the_keyboard() {
    let steps = "
        const seen = [];
        const look = () => seen.push(names().join(' '));
        lineOf('parse').querySelector('.twisty').click(); look();
        one('#collapse').click(); look();
        set('#filter', ' LEX', 'input'); look();
        set('#filter', '', 'input'); one('#expand').click();
        lineOf('main').click(); key('ArrowDown'); key('ArrowLeft'); look();
        return [...seen, one('#detail h2').textContent];";
    let expected = json!([
        "main parse load",
        "main",
        "main parse lex",
        "main parse load",
        "parse"
    ]);
    expect(&samples::app(), steps, expected);
}

#[test]
fn figures_are_total_self_or_per_call_and_never_zero_when_not_counted() {
    let steps = "
        const figures = ['Total', 'Self', 'Per call'].map((basis) => {
            press('#bases', basis);
            return ['parse', 'load'].map((name) => cellOf(name, 'instructions').textContent);
        });
        return [figures, cellOf('load', 'per_fault').textContent, texts('#notes li')];";
    let figures = [["~18.0k", "–"], ["~6.00k", "–"], ["~4.50k", "–"]];
    let note = format!("cycles, IPC not counted: {}", samples::NO_PMU);
    expect(&samples::app(), steps, json!([figures, "–", [note]]));
}

#[test]
fn the_flame_graph_switches_event_and_zooms() {
    let steps = "
        const shares = () => ['main', 'parse', 'lex', 'load'].map(frameShare);
        const byWall = shares();
        press('#measures', 'instructions');
        const byInstructions = shares();
        const admitsGap = one('#flame-caption').textContent.includes('Not counted in 1 of 4');
        frameOf('parse').click();
        const zoomed = shares();
        one('#unzoom').click();
        return [byWall, byInstructions, admitsGap, zoomed, frameShare('parse')];";
    let expected = json!([
        [100, 60, 40, 30],
        [100, 60, 40, 20],
        true,
        [100, 100, 67, null],
        60
    ]);
    expect(&samples::app(), steps, expected);
}

#[test]
fn a_process_scope_has_a_flame_graph_of_its_own() {
    let steps = "return [frameShare('main'), frameShare('everything'), texts('#flame h3')];";
    expect(
        &samples::app_with_process_scope(),
        steps,
        json!([100, 100, ["Whole process"]]),
    );
}

#[test]
fn hovering_shows_a_formula_and_a_bin_of_the_distribution() {
    let mut document = samples::app_document("global", &[None]);
    document["rows"][3]["call_ns"] = json!({ "min": 1024, "max": 65536, "histogram": [[1024, 20], [1264, 10], [1280, 5], [65536, 10]] });
    let steps = "
        lineOf('lex').click();
        return [hover(headingOf('per_fault').firstChild), all('.histogram .bar').map(hover)];";
    let bins = [
        "20 calls near 1.03 µs",
        "15 calls near 1.27 µs to 1.29 µs",
        "10 calls near 65.5 µs",
    ];
    let formula = "per_faultinstructions / faultsAbout per_fault";
    expect(&samples::load(&document), steps, json!([formula, bins]));
}

#[test]
fn tags_explain_themselves_and_long_names_keep_their_end() {
    let mut document = samples::app_document("global", &[None]);
    let name = format!("{}lex", "module::".repeat(20));
    document["rows"][3]["path"][2] = json!(name);
    document["rows"][0]["open"] = json!(1);
    let steps = "
        return [hover(one('.tag')), [...one('#tree .modules').parentElement.children].map(isCut)];";
    let meaning = "It had not ended, so its figures are lower bounds (≥).";
    expect(
        &samples::load(&document),
        steps,
        json!([meaning, [true, false]]),
    );
}

#[test]
fn the_heat_map_compares_groups_and_leads_to_one() {
    let steps = "
        const look = (name) => heatCells(name).map((cell) => cell.textContent);
        const shades = heatCells('lex').map((cell) => Math.round(cell.style.getPropertyValue('--heat') * 100));
        const [wall, summed] = [look('lex'), cellOf('lex', 'calls').textContent];
        heatCells('lex')[1].click();
        press('#measures', 'instructions');
        return [wall, shades, summed, one('#group').value, cellOf('lex', 'calls').textContent, look('load')];";
    let expected = json!([
        ["4.00 ms", "12.0 ms"],
        [33, 100],
        "160",
        "CPU1",
        "120",
        ["–", "–"]
    ]);
    expect(&samples::app_by_cpu(), steps, expected);
}

#[test]
fn helping_with_a_region_is_not_shown_as_no_time_and_one_call_has_no_distribution() {
    let steps = "
        const shapes = ['main', 'lex'].map((name) => lineOf(name).querySelectorAll('.sparkline').length);
        const heat = heatCells('main').map((cell) => cell.textContent);
        set('#group', 'pool-8', 'change');
        return [shapes, heat, ['wall time', 'page-faults'].map((column) => cellOf('main', column).textContent)];";
    let expected = json!([[0, 1], ["10.0 ms", ""], ["–", "30.0k"]]);
    expect(&samples::app_with_helper(), steps, expected);
}

#[test]
fn every_mode_shows_its_groups_and_their_sum() {
    let Some(browser) = Browser::find() else {
        return;
    };
    let steps =
        "return [texts('#heat tr:first-child bdi'), cellOf('main', 'page-faults').textContent];";
    for (profile, groups) in samples::app_in_every_mode() {
        assert_eq!(
            browser.run(&profile.render(Format::Html), steps),
            json!([groups, "40.0k"])
        );
    }
}

#[test]
fn awkward_names_stay_text() {
    let steps = "
        for (const name of names()) lineOf(name).click();
        for (const target of all('.frame, td, th button')) hover(target);
        return [names(), texts('.frame bdi'), all('img').length, texts('.warning')];";
    let shown = AWKWARD_NAMES.map(|(_, shown)| shown);
    expect(
        &samples::awkward(),
        steps,
        json!([shown, shown, 0, [r#"="a,b" </script>|\u{1b}\n"#]]),
    );
}

#[test]
fn a_run_without_regions_says_so() {
    expect(
        &samples::empty(),
        "return texts('#flame p');",
        json!(["No region has run."]),
    );
}

#[test]
fn ten_thousand_rows_are_all_reachable_but_few_are_drawn() {
    let steps = "
        const first = names()[0];
        scrollTree(1e9);
        const [lastLine, view] = [all('.line').at(-1), one('#tree')].map((found) => found.getBoundingClientRect());
        const end = [names().at(-1), lastLine.bottom <= view.bottom + 1 && lastLine.top > view.top];
        const drawn = [all('.line').length < 100, all('*').length < 15000];
        set('#filter', 'r9999', 'input');
        return [one('#tree-caption').textContent, first, end, drawn, names()];";
    let expected = json!([
        "4 of 10,000",
        "r0",
        ["r650", true],
        [true, true],
        ["r0", "r15", "r399", "r9999"]
    ]);
    for threads in [1, 10_000] {
        expect(&samples::large(10_000, threads), steps, expected.clone());
    }
}

#[test]
fn the_page_follows_the_colour_scheme() {
    let page = samples::app().render(Format::Html);
    let steps = "
        const red = Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]);
        return red < 128;";
    let Some(browser) = Browser::find() else {
        return;
    };
    let mut tab = browser.open(&page);
    for (scheme, is_dark) in [("dark", true), ("light", false)] {
        tab.set_colour_scheme(scheme);
        assert_eq!(tab.run(steps), json!(is_dark));
    }
}
