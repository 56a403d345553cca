//! The CPU id that selects event tables, in perf's spelling.

use std::fmt;
use std::str::FromStr;

use regex_lite::{Regex, RegexBuilder};

use super::parse_number;

/// MIDR_EL1's variant and revision fields: the `r` and the `p` of "r1p2".
const ARM_RELEASE_BITS: u64 = 0x00f0_000f;

/// In bytes, once compiled. It is many times the largest in Linux's tables.
const LARGEST_REGEX: usize = 1 << 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CpuId {
    X86 {
        vendor: String,
        family: u32,
        model: u32,
        stepping: Option<u32>,
    },
    Arm {
        midr: u64,
    },
}

impl CpuId {
    pub(super) fn from_cpuinfo<'a>(field: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        Some(Self::X86 {
            vendor: field("vendor_id")?.to_owned(),
            family: field("cpu family")?.parse().ok()?,
            model: field("model")?.parse().ok()?,
            stepping: field("stepping").and_then(|text| text.parse().ok()),
        })
    }

    /// The directory of this CPU's tables under `pmu-events/arch`.
    pub fn architecture(&self) -> &'static str {
        match self {
            Self::X86 { .. } => "x86",
            Self::Arm { .. } => "arm64",
        }
    }

    pub(crate) fn lacks_stepping(&self) -> bool {
        matches!(self, Self::X86 { stepping: None, .. })
    }

    /// Whether a pattern from `mapfile.csv` or `strcmp_cpuid_str` covers this CPU.
    pub fn matches(&self, pattern: &str) -> bool {
        self.try_match(pattern).unwrap_or(false)
    }

    /// As [`Self::matches`], but says what is wrong with a malformed pattern.
    ///
    /// On x86 it is a regular expression for the whole id, with or without the stepping. On arm64
    /// it is a MIDR, which covers that release of a core and all later ones.
    pub(crate) fn try_match(&self, pattern: &str) -> Result<bool, String> {
        match self {
            Self::X86 {
                vendor,
                family,
                model,
                ..
            } => {
                let regex: Regex = RegexBuilder::new(&format!("^(?:{pattern})$"))
                    .case_insensitive(true)
                    .size_limit(LARGEST_REGEX)
                    .build()
                    .map_err(|cause| format!("`{pattern}` is not a regular expression: {cause}"))?;
                Ok(regex.is_match(&format!("{vendor}-{family}-{model:X}"))
                    || regex.is_match(&self.to_string()))
            }
            Self::Arm { midr } => {
                let oldest =
                    parse_number(pattern).ok_or_else(|| format!("`{pattern}` is not a MIDR"))?;
                Ok(midr & !ARM_RELEASE_BITS == oldest & !ARM_RELEASE_BITS
                    && midr & ARM_RELEASE_BITS >= oldest & ARM_RELEASE_BITS)
            }
        }
    }
}

impl FromStr for CpuId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let arm = || parse_number(text).map(|midr| Self::Arm { midr });
        parse_x86(text).or_else(arm).ok_or_else(|| {
            format!(
                "`{text}` is not a CPU id; write one like `GenuineIntel-6-8F-8` or `0x410fd0c0`"
            )
        })
    }
}

fn parse_x86(text: &str) -> Option<CpuId> {
    let hex = |digits| u32::from_str_radix(digits, 16).ok();
    let mut parts = text.splitn(4, '-');
    Some(CpuId::X86 {
        vendor: parts.next()?.to_owned(),
        family: parts.next()?.parse().ok()?,
        model: hex(parts.next()?)?,
        stepping: match parts.next() {
            Some(digits) => Some(hex(digits)?),
            None => None,
        },
    })
}

impl fmt::Display for CpuId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::X86 {
                vendor,
                family,
                model,
                stepping,
            } => {
                write!(f, "{vendor}-{family}-{model:X}")?;
                stepping.map_or(Ok(()), |stepping| write!(f, "-{stepping:X}"))
            }
            Self::Arm { midr } => write!(f, "{midr:#018x}"),
        }
    }
}

/// arm64 kernels print no model name, so the common server cores are named here.
pub(super) fn arm_core_name(midr: u64) -> String {
    let (implementer, part) = (midr >> 24 & 0xff, midr >> 4 & 0xfff);
    let name = match (implementer, part) {
        (0x41, 0xd0c) => "Arm Neoverse N1",
        (0x41, 0xd49) => "Arm Neoverse N2",
        (0x41, 0xd8e) => "Arm Neoverse N3",
        (0x41, 0xd40) => "Arm Neoverse V1",
        (0x41, 0xd4f) => "Arm Neoverse V2",
        _ => return format!("arm64 implementer {implementer:#x} part {part:#x}"),
    };
    format!("{name} r{}p{}", midr >> 20 & 0xf, midr & 0xf)
}
