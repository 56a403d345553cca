//! The attribute's errors. They are tested here, apart from the rest of its behaviour, because
//! trybuild compiles all of a package's dev-dependencies again, and the root package has many.

#[test]
fn each_mistake_gives_one_error_and_keeps_the_item() {
    trybuild::TestCases::new().compile_fail("tests/errors/*.rs");
}
