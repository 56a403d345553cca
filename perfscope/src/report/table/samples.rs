//! Each region's most sampled functions.

use super::grid::Page;
use super::labels::ShortPaths;
use crate::profile::{Profile, Row};
use crate::report::Options;

pub(super) fn write(_: &mut Page, _: &Profile, _: &Options, _: &ShortPaths, _shown: &[&Row]) {}
