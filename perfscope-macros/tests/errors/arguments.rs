use perfscope::counted;

#[counted(nmae = "parse")]
fn unknown() {}

#[counted("parse")]
fn bare_name() {}

#[counted(name)]
fn no_value() {}

#[counted(name = 5)]
fn not_a_string() {}

#[counted(name = "")]
fn empty_name() {}

#[counted(skip = true)]
fn skip_with_value() {}

#[counted(name = "parse", skip)]
fn both() {}

struct Index;

#[counted(name = "index")]
impl Index {
    fn named_impl() {}
}

#[counted]
impl Index {
    #[counted(skipp)]
    fn inside_impl() {}
}

fn main() {
    unknown();
    bare_name();
    no_value();
    not_a_string();
    empty_name();
    skip_with_value();
    both();
    Index::named_impl();
    Index::inside_impl();
}

#[counted(crate = 5)]
fn not_a_path() {}

#[counted(crate = "not a path")]
fn not_a_path_in_a_string() {}

#[counted(name = "parser")]
mod parser {}
