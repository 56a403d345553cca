//! Why a process or system scope counts less than was planned.

use perfscope_events::reason::Reason;

/// What a scope could not do, and why.
#[derive(Debug)]
pub enum Shortfall {
    CpusNotToldApart(Reason),
    OnlyUsage(Reason),
    Nothing(Reason),
    UncoreEventLeftOut(Reason),
}

impl Shortfall {
    /// `scope` is what the user called to get these counters, such as `process_scope`.
    pub fn describe(&self, scope: &str) -> String {
        let (what, reason) = match self {
            Shortfall::CpusNotToldApart(reason) => ("could not tell the CPUs apart", reason),
            Shortfall::OnlyUsage(reason) => ("counted only what getrusage() gives", reason),
            Shortfall::Nothing(reason) => ("counted nothing", reason),
            Shortfall::UncoreEventLeftOut(reason) => ("left out an uncore event", reason),
        };
        format!("{scope} {what}: {reason}")
    }
}
