//! The report formats, each checked by a program that really reads it.

mod browser;
mod choosing;
mod folded;
mod html;
mod html_agreement;
mod html_diff;
mod html_figures;
mod html_flat;
mod html_layout;
mod html_listings;
mod html_navigation;
mod html_sampled;
mod html_waits;
mod markdown;
mod perf_stat;
mod prometheus;
mod samples;
mod spreadsheet;
#[path = "../support/mod.rs"]
mod support;
mod tools;
