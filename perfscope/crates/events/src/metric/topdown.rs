//! The built-in `TopdownL1` group: where each CPU's pipeline slots went.
//!
//! Formulas use the vendors' event names, and each model says how to open those without tables.

use super::definition::Definition;
use super::facts::{MachineFacts, TOPDOWN_EVENTS};
use crate::machine::CpuId;

#[derive(Clone, Copy)]
struct Category {
    name: &'static str,
    /// The share above which it deserves attention.
    limit: f64,
    description: &'static str,
}

const fn category(name: &'static str, limit: f64, description: &'static str) -> Category {
    Category {
        name,
        limit,
        description,
    }
}

const FRONTEND: Category = category(
    "frontend_bound",
    0.15,
    "Share of pipeline slots left empty by fetch and decode",
);
const BACKEND: Category = category(
    "backend_bound",
    0.2,
    "Share of pipeline slots lost waiting for memory or execution units",
);
const BAD_SPECULATION: Category = category(
    "bad_spec",
    0.15,
    "Share of pipeline slots spent on work that was thrown away, or on recovering",
);
const RETIRING: Category = category(
    "retiring",
    f64::INFINITY,
    "Share of pipeline slots that did useful work",
);
const SMT_CONTENTION: Category = category(
    "smt_contention",
    0.2,
    "Share of pipeline slots given to the core's other thread",
);
const FRONTEND_STALL: Category = category(
    "frontend_stall",
    0.15,
    "Share of cycles stalled by fetch and decode",
);
const BACKEND_STALL: Category = category(
    "backend_stall",
    0.2,
    "Share of cycles stalled by memory or execution units",
);

/// The method for one kind of core.
struct TopDownMethod {
    formulas: Vec<(Category, String)>,
    encodings: Vec<(&'static str, String)>,
}

fn raw(events: &[(&'static str, u64)]) -> Vec<(&'static str, String)> {
    let spell = |&(name, config): &(&'static str, u64)| (name, format!("r{config:x}"));
    events.iter().map(spell).collect()
}

/// Empty for a CPU whose method is not built in.
pub(super) fn definitions(facts: &MachineFacts) -> Vec<Definition> {
    let has_pmu = |name: &str| facts.core_pmus.iter().any(|pmu| pmu == name);
    // Hybrid models with their small cores fused or switched off have a plain `cpu` PMU.
    let big_pmu = if has_pmu("cpu_core") { "cpu_core" } else { "" };
    let cpu: Option<CpuId> = facts.cpu();
    let mut methods: Vec<(&str, TopDownMethod)> = Vec::new();
    methods.extend(
        cpu.as_ref()
            .and_then(|cpu| Some((big_pmu, method_for(cpu, big_pmu)?))),
    );
    if has_pmu("cpu_atom") && cpu.as_ref().is_some_and(has_gracemont_cores) {
        methods.push(("cpu_atom", gracemont()));
    }
    // On any other core, the four events that the kernel lists divide all the slots among them.
    for pmu in &facts.topdown_pmus {
        let unit: &str = if pmu == "cpu" { "" } else { pmu };
        if methods.iter().all(|(served, _)| *served != unit) {
            methods.push((unit, intel_slots(pmu, Corrections::None)));
        }
    }
    let definitions = methods
        .into_iter()
        .map(|(unit, method)| method.definitions(unit));
    definitions.flatten().collect()
}

/// What `TopdownL1` selects where neither this module nor the vendor's tables define it.
pub(super) fn placeholders(facts: &MachineFacts) -> Vec<Definition> {
    let cpu = facts.cpu_id.as_deref().unwrap_or("unknown");
    let reason = format!("no top-down method is built in for this CPU ({cpu})");
    let placeholder = |category: Category| Definition {
        defect: Some(reason.clone()),
        ..category.definition(String::new())
    };
    Vec::from([FRONTEND, BACKEND, BAD_SPECULATION, RETIRING].map(placeholder))
}

impl Category {
    fn definition(self, formula: String) -> Definition {
        Definition {
            name: self.name.to_owned(),
            formula,
            threshold: match self.limit.is_finite() {
                true => format!("{} > {}", self.name, self.limit),
                false => String::new(),
            },
            description: self.description.to_owned(),
            groups: vec!["TopdownL1".to_owned()],
            scale_unit: "100%".to_owned(),
            ..Definition::default()
        }
    }
}

impl TopDownMethod {
    fn definitions(self, pmu: &str) -> Vec<Definition> {
        let define = |(category, formula): (Category, String)| Definition {
            pmu: pmu.to_owned(),
            encodings: self.encodings.clone(),
            ..category.definition(formula)
        };
        self.formulas.into_iter().map(define).collect()
    }
}

fn has_gracemont_cores(cpu: &CpuId) -> bool {
    matches!(
        cpu,
        CpuId::X86 {
            model: 0x97 | 0x9a | 0xb7 | 0xba | 0xbf,
            ..
        }
    )
}

fn method_for(cpu: &CpuId, big_pmu: &str) -> Option<TopDownMethod> {
    let slots_pmu = if big_pmu.is_empty() { "cpu" } else { big_pmu };
    let intel = |corrections| intel_slots(slots_pmu, corrections);
    Some(match *cpu {
        CpuId::X86 {
            ref vendor,
            family,
            model,
            ..
        } => match (vendor.as_str(), family, model) {
            ("GenuineIntel", 6, 0x4e | 0x5e | 0x8e | 0x9e | 0xa5 | 0xa6) => skylake(),
            ("GenuineIntel", 6, 0x6a | 0x6c | 0x7d | 0x7e | 0x8c | 0x8d | 0xa7) => {
                intel(Corrections::IceLake)
            }
            ("GenuineIntel", 6, 0x8f | 0xcf | 0xad | 0xae | 0xaa | 0xac | 0xb5) => {
                intel(Corrections::AlderLake)
            }
            ("GenuineIntel", 6, _) if has_gracemont_cores(cpu) => intel(Corrections::AlderLake),
            ("GenuineIntel", 6, 0xbd | 0xc5 | 0xc6) => intel(Corrections::None),
            ("GenuineIntel", 6, 0xbe) => gracemont(),
            ("GenuineIntel", 6, 0xaf) => sierra_forest(),
            // Zen 3 shares its family with Zen 4, but lacks the events.
            ("AuthenticAMD", 25, _) if matches!(model >> 4, 0 | 2 | 4 | 5) => return None,
            ("AuthenticAMD", 25, _) => zen(6),
            ("AuthenticAMD", 26, _) => zen(8),
            _ => return None,
        },
        CpuId::Arm { midr } => match (midr >> 24 & 0xff, midr >> 4 & 0xfff) {
            (0x41, 0xd0c) => neoverse_n1(),
            (0x41, 0xd40) => neoverse(8, [4, 0], false),
            (0x41, 0xd49) => neoverse(5, [1, 3], !cpu.matches("0x410fd493")),
            (0x41, 0xd4f) => neoverse(8, [1, 3], false),
            _ => return None,
        },
    })
}

fn skylake() -> TopDownMethod {
    // A thread's share of the core's clock: all of it while alone, half otherwise.
    let slots = "(4 * ((cpu_clk_unhalted.thread_any / 2 if #smt_on else cpu_clk_unhalted.thread) \
         if #core_wide else cpu_clk_unhalted.thread / 2 \
         * (1 + cpu_clk_unhalted.one_thread_active / cpu_clk_unhalted.ref_xclk)))";
    let recovery =
        "4 * (int_misc.recovery_cycles_any / 2 if #smt_on else int_misc.recovery_cycles)";
    let (issued, retired) = ("uops_issued.any", "uops_retired.retire_slots");
    TopDownMethod {
        formulas: vec![
            (FRONTEND, format!("idq_uops_not_delivered.core / {slots}")),
            (
                BACKEND,
                format!("1 - frontend_bound - ({issued} + {recovery}) / {slots}"),
            ),
            (
                BAD_SPECULATION,
                format!("({issued} - {retired} + {recovery}) / {slots}"),
            ),
            (RETIRING, format!("{retired} / {slots}")),
        ],
        encodings: raw(&[
            ("cpu_clk_unhalted.thread", 0x3c),
            ("cpu_clk_unhalted.thread_any", 0x20_003c),
            ("cpu_clk_unhalted.one_thread_active", 0x23c),
            ("cpu_clk_unhalted.ref_xclk", 0x13c),
            ("idq_uops_not_delivered.core", 0x19c),
            (issued, 0x10e),
            (retired, 0x2c2),
            ("int_misc.recovery_cycles", 0x10d),
            ("int_misc.recovery_cycles_any", 0x20_010d),
        ]),
    }
}

/// The generation whose adjustments to the hardware's four fractions apply.
#[derive(Clone, Copy, PartialEq)]
enum Corrections {
    IceLake,
    AlderLake,
    None,
}

fn intel_slots(pmu: &str, corrections: Corrections) -> TopDownMethod {
    let total =
        r"(topdown\-fe\-bound + topdown\-be\-bound + topdown\-bad\-spec + topdown\-retiring)";
    let share = |event: &str| format!(r"topdown\-{event} / {total}");
    let (mut frontend, mut backend) = (share(r"fe\-bound"), share(r"be\-bound"));
    let mut bad_speculation = share(r"bad\-spec");
    if corrections != Corrections::None {
        frontend += " - int_misc.uop_dropping / slots";
        bad_speculation = "max(0, 1 - frontend_bound - backend_bound - retiring)".into();
    }
    let mut encodings = if corrections == Corrections::IceLake {
        backend += " + 5 * int_misc.clears_count / slots";
        raw(&[
            ("int_misc.uop_dropping", 0x100d),
            ("int_misc.clears_count", 0x104_010d),
        ])
    } else {
        raw(&[("int_misc.uop_dropping", 0x10ad)])
    };
    // By alias, because the kernel shows these only where they work; hypervisors often hide them.
    let aliases = TOPDOWN_EVENTS.into_iter().chain(["slots"]);
    encodings.extend(aliases.map(|alias| (alias, format!("{pmu}/{alias}/"))));
    TopDownMethod {
        formulas: vec![
            (FRONTEND, frontend),
            (BACKEND, backend),
            (BAD_SPECULATION, bad_speculation),
            (RETIRING, share("retiring")),
        ],
        encodings,
    }
}

/// Intel's small cores count slots with ordinary events.
fn intel_small_core(width: u32, retiring: u64, bad_speculation: Option<u64>) -> TopDownMethod {
    let share = |event: &str| format!("{event} / ({width} * cpu_clk_unhalted.core)");
    let mut events = vec![
        ("cpu_clk_unhalted.core", 0x3c),
        ("topdown_fe_bound.all", 0x71),
        ("topdown_be_bound.all", 0x74),
        ("topdown_retiring.all", retiring),
    ];
    events.extend(bad_speculation.map(|config| ("topdown_bad_speculation.all", config)));
    let bad_speculation = match bad_speculation {
        Some(_) => share("topdown_bad_speculation.all"),
        None => "1 - frontend_bound - backend_bound - retiring".into(),
    };
    TopDownMethod {
        formulas: vec![
            (FRONTEND, share("topdown_fe_bound.all")),
            (BACKEND, share("topdown_be_bound.all")),
            (BAD_SPECULATION, bad_speculation),
            (RETIRING, share("topdown_retiring.all")),
        ],
        encodings: raw(&events),
    }
}

fn gracemont() -> TopDownMethod {
    intel_small_core(5, 0xc2, None)
}

fn sierra_forest() -> TopDownMethod {
    intel_small_core(6, 0x72, Some(0x73))
}

fn zen(width: u32) -> TopDownMethod {
    let share = |slots: &str| format!("{slots} / ({width} * ls_not_halted_cyc)");
    let frontend = "de_no_dispatch_per_slot.no_ops_from_frontend";
    let backend = "de_no_dispatch_per_slot.backend_stalls";
    let contention = "de_no_dispatch_per_slot.smt_contention";
    TopDownMethod {
        formulas: vec![
            (FRONTEND, share(frontend)),
            (BACKEND, share(backend)),
            (BAD_SPECULATION, share("(de_src_op_disp.all - ex_ret_ops)")),
            (RETIRING, share("ex_ret_ops")),
            (SMT_CONTENTION, share(contention)),
        ],
        encodings: raw(&[
            ("ls_not_halted_cyc", 0x76),
            (frontend, 0x1_0000_01a0),
            (backend, 0x1_0000_1ea0),
            (contention, 0x1_0000_60a0),
            ("ex_ret_ops", 0xc1),
            ("de_src_op_disp.all", 0x7aa),
        ]),
    }
}

/// `flush_cycles` is how many cycles of each misprediction move from the frontend's and from the
/// backend's share to bad speculation. N2 before r0p3 `overcounts` stalled slots by one a cycle.
fn neoverse(width: u32, flush_cycles: [u32; 2], overcounts: bool) -> TopDownMethod {
    let share = |event: &str, is_affected: bool| match overcounts && is_affected {
        true => format!("({event} - cpu_cycles) / ({width} * cpu_cycles)"),
        false => format!("{event} / ({width} * cpu_cycles)"),
    };
    let flushes = |cycles: u32| format!("{cycles} * br_mis_pred / cpu_cycles");
    let [frontend_flushes, backend_flushes] = flush_cycles.map(|cycles| match cycles {
        0 => String::new(),
        _ => format!(" - {}", flushes(cycles)),
    });
    let used = format!("(1 - {})", share("stall_slot", true));
    TopDownMethod {
        formulas: vec![
            (
                FRONTEND,
                share("stall_slot_frontend", true) + &frontend_flushes,
            ),
            (
                BACKEND,
                share("stall_slot_backend", false) + &backend_flushes,
            ),
            (
                BAD_SPECULATION,
                format!("{used} * (1 - op_retired / op_spec) + {}", flushes(4)),
            ),
            (RETIRING, format!("{used} * op_retired / op_spec")),
        ],
        encodings: raw(&[
            ("cpu_cycles", 0x11),
            ("br_mis_pred", 0x10),
            ("op_retired", 0x3a),
            ("op_spec", 0x3b),
            ("stall_slot_backend", 0x3d),
            ("stall_slot_frontend", 0x3e),
            ("stall_slot", 0x3f),
        ]),
    }
}

/// N1 counts stalled cycles, not slots, so it has no four-way split.
fn neoverse_n1() -> TopDownMethod {
    TopDownMethod {
        formulas: vec![
            (FRONTEND_STALL, "stall_frontend / cpu_cycles".into()),
            (BACKEND_STALL, "stall_backend / cpu_cycles".into()),
        ],
        encodings: raw(&[
            ("cpu_cycles", 0x11),
            ("stall_frontend", 0x23),
            ("stall_backend", 0x24),
        ]),
    }
}
