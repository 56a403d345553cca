//! Why a process or system scope counts less than was planned.

use perfscope_events::reason::Reason;

/// What a scope could not do, and why.
#[derive(Debug)]
pub enum ScopeShortfall {
    CpusNotToldApart(Reason),
    OnlyUsage(Reason),
    Nothing(Reason),
    UncoreEventLeftOut(Reason),
}

impl ScopeShortfall {
    /// `scope` is what the user called to get these counters, such as `process_scope`.
    pub fn describe(&self, scope: &str) -> String {
        let (what, reason) = match self {
            ScopeShortfall::CpusNotToldApart(reason) => ("could not tell the CPUs apart", reason),
            ScopeShortfall::OnlyUsage(reason) => ("counted only what getrusage() gives", reason),
            ScopeShortfall::Nothing(reason) => ("counted nothing", reason),
            ScopeShortfall::UncoreEventLeftOut(reason) => ("left out an uncore event", reason),
        };
        format!("{scope} {what}: {reason}")
    }
}
