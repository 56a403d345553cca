//! Callgrind's own counts by function, from the files that it writes as each process ends.
//!
//! ```text
//! events: Ir Bc
//! ob=(2) /usr/bin/app      the file that the following functions are in
//! fn=(7) app::parse        a name is given once, and after that only its number
//! 0 1200 80                a position, and the function's own counts; trailing zeros are left out
//! cfn=(9) malloc
//! calls=3 0
//! 0 150 12                 after `calls`: those calls' counts, with all that they led to
//! ```

use std::collections::{BTreeMap, BTreeSet, HashMap};

use perfscope_profile::profile::samples::SampleAmount;
use perfscope_profile::profile::{Function, FunctionTable};
use perfscope_record::sys::callgrind::COLUMNS;

/// Rust's runtime calls this before `main`. It reads the process's list of mappings, so its work
/// depends on the paths of the program and its libraries.
const FINDS_THE_STACK: &str = "pthread_getattr_np";

const NO_SYMBOL: &str = "(no symbol)";

type Counts = [u64; COLUMNS.len()];

fn add(sum: &mut Counts, counts: &Counts) {
    (sum.iter_mut().zip(counts)).for_each(|(sum, count)| *sum = sum.saturating_add(*count));
}

#[derive(Default)]
struct FunctionCounts {
    /// The name of the file that has its code.
    file: String,
    own: Counts,
    /// Of its outermost calls.
    total: Counts,
    callers: BTreeMap<String, Counts>,
}

/// The sum of some dumps.
#[derive(Default)]
pub(super) struct CallGraph(BTreeMap<String, FunctionCounts>);

/// A function, and whether this is a call that was made inside another of its calls.
#[derive(Clone, Default)]
struct Activation {
    name: String,
    is_recursive: bool,
}

impl CallGraph {
    /// `None` if it is not in Callgrind's format.
    pub(super) fn add_dump(&mut self, text: &str) -> Option<()> {
        let (mut files, mut functions) = (HashMap::new(), HashMap::new());
        let mut columns: Vec<Option<usize>> = Vec::new();
        let (mut file, mut function, mut callee) = <(&str, Activation, Activation)>::default();
        let mut is_call: bool = false;
        for line in text.lines() {
            if let Some(names) = line.strip_prefix("events:") {
                let column = |name: &str| COLUMNS.iter().position(|known| *known == name);
                columns = names.split_whitespace().map(column).collect();
            } else if line.starts_with(|it: char| it.is_ascii_digit() || "+-*".contains(it)) {
                let mut counts = Counts::default();
                for (word, column) in line.split_whitespace().skip(1).zip(&columns) {
                    if let Some(column) = *column {
                        counts[column] = word.parse().ok()?;
                    }
                }
                let callee: Option<&Activation> = std::mem::take(&mut is_call).then_some(&callee);
                self.charge(file, &function, callee, &counts);
            } else {
                match line.split_once('=') {
                    Some(("ob", name)) => file = expand(name, &mut files)?.rsplit('/').next()?,
                    Some(("cob", name)) => _ = expand(name, &mut files)?,
                    Some(("fn", name)) => function = activation(expand(name, &mut functions)?),
                    Some(("cfn", name)) => callee = activation(expand(name, &mut functions)?),
                    Some(("calls", _)) => is_call = true,
                    _ => {}
                }
            }
        }
        (!columns.is_empty()).then_some(())
    }

    fn charge(
        &mut self,
        file: &str,
        function: &Activation,
        callee: Option<&Activation>,
        counts: &Counts,
    ) {
        // The loader has copies of some of the C library's functions, and code with no names.
        let name: &str = if is_loader(file) {
            file
        } else {
            &function.name
        };
        let sums: &mut FunctionCounts = self.0.entry(name.to_owned()).or_default();
        if sums.file.is_empty() {
            sums.file = file.to_owned();
        }
        if !function.is_recursive {
            add(&mut sums.total, counts);
        }
        match callee {
            None => add(&mut sums.own, counts),
            Some(callee) if callee.is_recursive || is_loader(file) => {}
            Some(callee) => {
                let callers = &mut self.0.entry(callee.name.clone()).or_default().callers;
                add(callers.entry(name.to_owned()).or_default(), counts);
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The program's own work, for the event that is the sum of these `columns`. That leaves out
    /// perfscope, and the start-up that depends on the program's surroundings.
    pub(super) fn table(&self, event: &str, columns: &[&str]) -> FunctionTable {
        let weight = |counts: &Counts| -> u64 {
            let pairs = COLUMNS.iter().zip(counts);
            (pairs.filter(|(name, _)| columns.contains(name)))
                .fold(0, |sum, (_, count)| count.saturating_add(sum))
        };
        let is_program = |(name, it): &(&String, &FunctionCounts)| {
            !is_loader(&it.file)
                && !name
                    .trim_start_matches('<')
                    .starts_with("perfscope_record::")
        };
        let program = || self.0.iter().filter(is_program);
        let of_stack: u64 = (self.0.get(FINDS_THE_STACK)).map_or(0, |it| weight(&it.total));
        let whole: u64 = (program().fold(0, |sum, (_, it)| weight(&it.own).saturating_add(sum)))
            .saturating_sub(of_stack);
        let amount = |counts: &Counts| SampleAmount::new(0, weight(counts).min(whole));
        let left_out: BTreeSet<&str> = self.only_called_from(FINDS_THE_STACK);
        let functions = program()
            .filter(|(name, it)| weight(&it.total) > 0 && !left_out.contains(name.as_str()))
            .map(|(name, it)| Function {
                name: name.clone(),
                place: Some(it.file.clone()),
                own: amount(&it.own),
                total: amount(&it.total),
                callers: (it.callers.iter().filter(|(_, counts)| weight(counts) > 0))
                    .map(|(caller, counts)| (caller.clone(), amount(counts)))
                    .collect(),
                ..Function::default()
            });
        let mut table = FunctionTable {
            cut_weight: 0,
            lost_weight: 0,
            subject: event.to_owned(),
            unit: String::new(),
            is_exact: true,
            whole: SampleAmount::new(0, whole),
            functions: functions.collect(),
        };
        table.sort();
        table
    }

    /// `root`, and the functions that nothing else leads to.
    fn only_called_from<'a>(&'a self, root: &'a str) -> BTreeSet<&'a str> {
        let mut names = BTreeSet::from([root]);
        loop {
            let is_next = |(name, it): &(&String, &FunctionCounts)| {
                !it.callers.is_empty()
                    && it
                        .callers
                        .keys()
                        .all(|caller| names.contains(caller.as_str()))
                    && !names.contains(name.as_str())
            };
            match self.0.iter().find(is_next) {
                Some((name, _)) => names.insert(name),
                None => return names,
            };
        }
    }
}

fn is_loader(file: &str) -> bool {
    (file.starts_with("ld-") && file.contains(".so")) || file.starts_with("vgpreload_")
}

/// `(7) name` also says what `(7)` stands for from now on.
fn expand<'a>(text: &'a str, known: &mut HashMap<&'a str, &'a str>) -> Option<&'a str> {
    match text.split_once(") ") {
        Some((number, name)) => Some(*known.entry(number).or_insert(name)),
        None => known.get(text.strip_suffix(')')?).copied(),
    }
}

fn activation(symbol: &str) -> Activation {
    let outer: Option<&str> = symbol.strip_suffix("'2");
    // The rest is the version of a C symbol.
    let name: &str = outer
        .unwrap_or(symbol)
        .split('@')
        .next()
        .unwrap_or_default();
    Activation {
        name: match name.starts_with("0x") {
            true => NO_SYMBOL.to_owned(),
            // Older versions of Valgrind leave some of Rust's names as they are.
            false => format!("{:#}", rustc_demangle::demangle(name)),
        },
        is_recursive: outer.is_some(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DUMP: &str = "events: Ir Bc
ob=(1) /lib/ld-linux-x86-64.so.2
fn=(1) strlen
0 5000 1
ob=(2) /bin/app
fn=(2) main
0 10 1
cfn=(3) fib
calls=1 0
0 307 30
cfn=(5) pthread_getattr_np@@GLIBC_2.32
calls=1 0
0 45
fn=(3)
0 100 10
cfn=(4) fib'2
calls=2 0
0 200 20
cfn=(7) perfscope_record::regions::edges::open
calls=1 0
0 7
fn=(4)
0 200 20
cfn=(4)
calls=2 0
0 150 15
fn=(5)
0 5
cfn=(6) sscanf
calls=1 0
0 40
fn=(6)
0 40
fn=(7)
0 7
";

    #[test]
    fn recursion_counts_once_and_start_up_not_at_all() {
        let mut graph = CallGraph::default();
        graph.add_dump(DUMP).unwrap();
        let table: FunctionTable = graph.table("instructions", &["Ir"]);
        let figures =
            (table.functions.iter()).map(|it| (&*it.name, it.own.weight, it.total.weight));
        assert_eq!(
            Vec::from_iter(figures),
            [("fib", 300, 307), ("main", 10, 310)]
        );
        assert_eq!(table.whole.weight, 310);
        assert_eq!(table.functions[0].callers.len(), 1);

        graph.add_dump(DUMP).unwrap();
        assert_eq!(graph.table("branches", &["Bc", "Bi"]).whole.weight, 62);
        assert_eq!(graph.add_dump("events: Ir\nfn=(1)\n"), None);
    }
}
