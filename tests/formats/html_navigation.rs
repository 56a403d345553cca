//! Getting around the HTML report: its address, its history and the keyboard.

use perfscope::{Format, Profile};
use serde_json::{Value, json};

use crate::browser::{Browser, Tab};
use crate::html::expect;
use crate::samples;

pub fn open(profile: &Profile) -> Option<Tab> {
    Some(Browser::find()?.open(&profile.render(Format::Html)))
}

#[test]
fn controls_and_figures_agree_after_leaving_and_coming_back() {
    let Some(mut tab) = open(&samples::app_by_cpu()) else {
        return;
    };
    tab.run("set('#group', 'CPU1', 'change'); set('#filter', 'lex', 'input');");
    tab.leave_and_return();
    let seen: Value = tab.run(
        "return [one('#group').value, one('#filter').value, names(), cellOf('lex', 'calls').textContent];",
    );
    assert_eq!(
        seen,
        json!(["CPU1", "lex", ["main", "parse", "lex"], "120"])
    );
}

#[test]
fn the_address_holds_the_view_and_back_undoes_a_zoom() {
    let Some(mut tab) = open(&samples::app_by_cpu()) else {
        return;
    };
    tab.run(
        "press('#measures', 'page-faults'); set('#group', 'CPU1', 'change'); press('#bases', 'Self');
        frameOf('parse').click();",
    );
    tab.reload();
    let look: &str =
        "return [pressed(), one('#group').value, frameShare('parse'), selectedName()];";
    let chosen: [&str; 3] = ["page-faults", "Tree", "Self"];
    assert_eq!(tab.run(look), json!([chosen, "CPU1", 100, "parse"]));
    tab.run("await goBack();");
    assert_eq!(tab.run(look), json!([chosen, "CPU1", 60, "lex"]));
}

#[test]
fn an_address_from_another_profile_chooses_nothing() {
    let Some(mut tab) = open(&samples::app()) else {
        return;
    };
    tab.run("history.replaceState(null, '', '#measure=gone&group=CPU9&zoom=2.other&sort=&view=x&selected=99.y');");
    tab.reload();
    let seen: Value = tab.run("return [pressed(), one('#unzoom').hidden, selectedName()];");
    assert_eq!(seen, json!([["wall time", "Tree", "Total"], true, "lex"]));
}

#[test]
fn folding_keeps_a_selection_and_filtering_keeps_the_folds() {
    let steps: &str = "
        lineOf('lex').click();
        lineOf('parse').querySelector('.twisty').click();
        const folded = selectedName();
        key('ArrowDown');
        const next = selectedName();
        set('#filter', 'lex', 'input');
        const filtered = names();
        set('#filter', 'nothing', 'input');
        const word = one('#no-match').checkVisibility() && one('#no-match').textContent;
        set('#filter', '', 'input');
        return [folded, next, filtered, word, names(), one('#no-match').checkVisibility()];";
    let word: &str = "No region's name contains “nothing”.";
    let (filtered, after) = (["main", "parse", "lex"], ["main", "parse", "load"]);
    expect(
        &samples::app(),
        steps,
        json!(["parse", "load", filtered, word, after, false]),
    );
}

#[test]
fn the_page_follows_the_selection_past_the_edge_of_the_window() {
    let Some(mut tab) = open(&samples::large(200, 1)) else {
        return;
    };
    tab.set_window(1280, 500);
    tab.run("one('#tree').focus({ preventScroll: true });");
    let look: &str = "return [selectedName(), isInSight(one('.line[aria-selected=true]'))];";
    tab.press(&["ArrowDown"; 30]);
    assert_eq!(tab.run(look), json!(["r53", true]));
    tab.press(&["End"]);
    assert_eq!(tab.run(look), json!(["r25", true]));
    tab.run("scrollTo(0, 1e6);");
    tab.press(&["Home"]);
    assert_eq!(tab.run(look), json!(["r0", true]));
}

#[test]
fn the_flame_graph_the_headings_and_the_heat_map_work_by_keyboard() {
    let Some(mut tab) = open(&samples::app_by_cpu()) else {
        return;
    };
    let tab_to = |tab: &mut Tab, selector: &str| {
        let is_there: String = format!("return document.activeElement.matches('{selector}');");
        let has_arrived = |_: &u32| {
            tab.press(&["Tab"]);
            tab.run(&is_there) == true
        };
        assert!(
            (0..30).find(has_arrived).is_some(),
            "Tab does not reach {selector}"
        );
    };
    let focused: &str =
        "return [document.activeElement.firstChild.textContent, frameShare('parse')];";
    tab_to(&mut tab, ".frame");
    tab.press(&["ArrowUp", "ArrowUp", "ArrowDown", "ArrowRight"]);
    assert_eq!(tab.run(focused), json!(["load", 60]));
    tab.press(&["ArrowLeft", "Enter"]);
    assert_eq!(tab.run(focused), json!(["parse", 100]));
    tab.press(&["Escape"]);
    assert_eq!(tab.run(focused), json!(["parse", 60]));

    tab_to(&mut tab, "#tree th button");
    tab.press(&["Enter"]);
    assert_eq!(
        tab.run("return names();"),
        json!(["main", "load", "parse", "lex"])
    );
    tab.press(&["Enter"]);
    assert_eq!(
        tab.run("return names();"),
        json!(["main", "parse", "lex", "load"])
    );

    tab_to(&mut tab, "#heat button");
    tab.press(&["ArrowRight", "ArrowDown", "Enter"]);
    let chosen: Value = tab.run("return [one('#group').value, selectedName()];");
    assert_eq!(chosen, json!(["CPU1", "parse"]));
}

#[test]
fn the_selection_stays_in_sight_when_a_long_table_is_sorted() {
    let steps: &str = "
        one('#tree').scrollIntoView({ block: 'center' });
        lineOf('r26').click();
        const isShown = () => selectedName() === 'r26' && isInSight(one('.line[aria-selected=true]'));
        const acts = [() => headingOf('wall time').firstChild.click(), () => press('#bases', 'Per call'), () => press('#views', 'Flat')];
        return acts.map((act) => (act(), isShown()));";
    expect(&samples::large(200, 1), steps, json!([true, true, true]));
}

#[test]
fn a_filter_keeps_what_its_matches_called_and_a_reload_shows_the_sorted_column() {
    let Some(mut tab) = open(&samples::multiplexed()) else {
        return;
    };
    tab.set_window(700, 800);
    tab.run("set('#filter', 'compute', 'input'); headingOf('IPC').firstChild.click();");
    tab.reload();
    let seen: Value = tab.run("return [names(), texts('#tree th[aria-sort]')];");
    assert_eq!(seen, json!([["main", "compute", "step", "brief"], ["IPC"]]));
}

#[test]
fn a_zoomed_frame_that_has_none_of_the_event_says_so() {
    let mut document: Value = samples::app_document("global", &[None]);
    document["rows"][3]["counts"]["page-faults"] =
        json!({ "total": 0, "self": 0, "coverage": 1.0 });
    let steps: &str = "
        frameOf('lex').click();
        press('#measures', 'page-faults');
        return texts('#flame p');";
    let words: &str = "lex has none of this. Above are its callers, not to scale.";
    expect(&samples::load(&document), steps, json!([words]));
}
