//! Whether the HTML report can be read, in narrow and wide windows and in both colour schemes.

use perfscope::Format;
use serde_json::{Value, json};

use crate::html::expect;
use crate::html_navigation::open;
use crate::samples;

#[test]
fn only_whole_columns_are_shown_and_every_one_can_be_reached() {
    let Some(mut tab) = open(&samples::multiplexed()) else {
        return;
    };
    let steps: &str = "
        const edge = () => one('#tree').getBoundingClientRect().right;
        const cut = () => all('#tree th, #tree td')
            .filter((cell) => cell.scrollWidth > cell.clientWidth || cell.getBoundingClientRect().right > edge())
            .map((cell) => cell.textContent);
        const wrong = texts('#measures button').flatMap((event) => {
            press('#measures', event);
            return withText('#tree th', event) ? cut() : [`${event} is out of view`];
        });
        headingOf('calls');
        const reached = new Set(texts('#tree th'));
        while (one('#later').ariaDisabled === 'false') {
            one('#later').click();
            for (const title of texts('#tree th')) reached.add(title);
        }
        return [wrong, reached.size, document.documentElement.scrollWidth <= innerWidth];";
    for width in [700, 1280] {
        tab.set_window(width, 800);
        // The names, calls, wall time, call time, nine events and a metric.
        assert_eq!(tab.run(steps), json!([[], 14, true]), "at {width} px");
    }
}

#[test]
fn a_deep_tree_in_a_narrow_window_keeps_the_ends_of_its_names_and_shows_depth() {
    let Some(mut tab) = open(&samples::deep(40)) else {
        return;
    };
    tab.set_window(700, 800);
    let seen: Value = tab.run(
        "scrollTree(1e6);
        const line = all('.line').at(-1);
        line.scrollIntoView();
        const end = line.querySelector('.end');
        const fits = end.scrollWidth <= end.clientWidth && end.getBoundingClientRect().right <= line.cells[0].getBoundingClientRect().right;
        return [end.textContent, fits && isInSight(end), line.querySelector('.level').textContent];",
    );
    assert_eq!(seen, json!(["ssion_39", true, "40"]));
}

#[test]
fn the_heat_map_shows_32_threads_their_imbalance_and_the_chosen_one() {
    let Some(mut tab) = open(&samples::uneven_pool()) else {
        return;
    };
    tab.set_window(700, 800);
    let seen: Value = tab.run(
        "heatCells('work')[7].click();
        one('#heat').scrollIntoView();
        const chosen = [texts('#heat th.chosen'), heatCells('work').findIndex((it) => it.matches('.chosen')), one('#ungroup').textContent];
        const inSight = [heatCells('work'), all('#heat tr:first-child .end')].map((some) => some.filter(isInSight).length);
        one('#ungroup').click();
        return [chosen, inSight, texts('.uneven'), all('.chosen').length, one('#group').value];",
    );
    let busiest: &str = "a-pool-with-a-long-name-4107";
    let chosen: Value = json!([[busiest], 7, format!("Showing only {busiest} ✕")]);
    assert_eq!(
        seen,
        json!([chosen, [32, 32], ["16.50"], 0, "Every thread"])
    );
}

#[test]
fn every_text_has_enough_contrast() {
    let Some(mut tab) = open(&samples::app_by_cpu()) else {
        return;
    };
    let steps: &str = "
        const seen = faintTexts();
        set('#filter', 'a', 'input');
        press('#measures', 'instructions');
        one('.frame').click();
        one('#heat button')?.click();
        return [...seen, ...faintTexts()];";
    for profile in [
        samples::app_by_cpu(),
        samples::multiplexed(),
        samples::deep(12),
    ] {
        for scheme in ["light", "dark"] {
            tab.set_colour_scheme(scheme);
            tab.show(&profile.render(Format::Html));
            assert_eq!(tab.run(steps), json!([]), "in {scheme}");
        }
    }
}

#[test]
fn zoom_out_looks_like_a_button() {
    let steps: &str = "
        frameOf('parse').click();
        return [one('#unzoom').checkVisibility(), getComputedStyle(one('#unzoom')).borderTopWidth];";
    expect(&samples::app(), steps, json!([true, "1px"]));
}

#[test]
fn the_heat_map_has_the_largest_regions_a_key_and_a_focus_that_can_be_seen() {
    let thread = |at: u64| format!("worker-{}", 100 + at);
    let even = (0..96).map(|at| samples::row(&["even"], Some(&thread(at)), 1, 1000, 1000));
    let lone =
        (0..30).map(|at| samples::row(&[&format!("lone{at}")], Some(&thread(at)), 1, 2000, 2000));
    let document: Value = samples::document("thread", even.chain(lone).collect());
    let Some(mut tab) = open(&samples::load(&document)) else {
        return;
    };
    tab.set_window(700, 800);
    tab.run("heatCells('even').at(-1).focus();");
    for _ in 0..6 {
        tab.press(&["ArrowLeft"; 14]);
        assert_eq!(tab.run("return isInSight(document.activeElement);"), true);
    }
    let seen: Value = tab.run("return [texts('#heat tr + tr bdi')[0], texts('#heat-key dt')];");
    assert_eq!(seen, json!(["even", ["max/mean", "blank"]]));
}

#[test]
fn in_a_narrow_window_the_group_stays_in_sight_and_tags_leave_a_name_whole() {
    let mut document: Value = samples::app_document("cpu", &[Some("CPU0"), Some("CPU1")]);
    let tagged: &mut Value = &mut document["rows"][3];
    (tagged["path"][2], tagged["calls"]) = (json!("app::Batch::flush"), json!(900));
    (tagged["open"], tagged["async"]) = (json!(1), json!(true));
    tagged["estimated"] = json!({ "clock_only": 3, "wall_error_ns": { "total": 9, "self": 9 } });
    let Some(mut tab) = open(&samples::load(&document)) else {
        return;
    };
    let steps: &str = "
        set('#group', 'CPU0', 'change');
        const line = lineOf('app::Batch::flush');
        const end = line.querySelector('.end');
        const isWhole = !isCut(end) && end.getBoundingClientRect().right <= end.parentElement.getBoundingClientRect().right + 1;
        scrollTo(0, 1e6);
        return [line.querySelectorAll('.tag').length >= 3, isWhole, scrollY > 200, isInSight(one('#group')), document.documentElement.scrollWidth <= innerWidth];";
    for width in [700, 380] {
        tab.set_window(width, 600);
        assert_eq!(tab.run(steps), json!([true; 5].to_vec()), "at {width} px");
    }
}
