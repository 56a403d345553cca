//! What to try next, after a run of a program with no marks.

use perfscope_profile::profile::samples::{STANDARD_CRATES, crate_of};
use perfscope_profile::profile::{Function, FunctionTable, Profile};
use perfscope_profile::report::text::printable;
use perfscope_profile::report::units::percent;

const MOST_SUGGESTED: usize = 3;

/// A function with less of the samples is not worth a mark, and one with more is the whole program.
const SHARES: std::ops::Range<f64> = 0.05..0.95;

/// Says where a mark would tell more.
pub(super) fn where_to_mark(profile: &Profile) -> String {
    let Some(table) = profile.samples.as_ref().map(|samples| samples.functions()) else {
        return "the program has no marks; add `--sample task-clock` to see its functions, or put \
            #[perfscope::counted] on those whose calls, times and counts you want"
            .to_owned();
    };
    let share = |function: &Function| function.total.weight as f64 / table.whole.weight as f64;
    let describe = |it: &Function| format!("{} ({})", printable(&it.name), percent(share(it)));
    let mut candidates: Vec<&Function> = markable(&table)
        .filter(|it| share(it) >= SHARES.start)
        .collect();
    // The program's own crate comes first, since that is the code which the user can change.
    let main = (table.functions.iter()).find_map(|it| it.name.strip_suffix("::main"));
    candidates.sort_by_key(|it| {
        (
            crate_of(&it.name) != main,
            !SHARES.contains(&share(it)),
            std::cmp::Reverse(it.total.weight),
        )
    });
    let names: Vec<String> = candidates
        .into_iter()
        .take(MOST_SUGGESTED)
        .map(describe)
        .collect();
    let targets: String = match &names[..] {
        [] => "a Rust function".to_owned(),
        names => names.join(", "),
    };
    format!(
        "the program has no marks; for exact calls, times and counts, put #[perfscope::counted] on \
         {targets}. With `-o run.json`, `perfscope report run.json --functions --callers` shows who calls what"
    )
}

/// The functions that can take an attribute.
fn markable(table: &FunctionTable) -> impl Iterator<Item = &Function> {
    table.functions.iter().filter(|it| {
        let is_foreign: bool =
            crate_of(&it.name).is_none_or(|name| STANDARD_CRATES.contains(&name));
        !is_foreign && !it.is_inlined && !it.name.contains('{') && !it.name.ends_with(')')
    })
}
