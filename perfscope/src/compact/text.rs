//! Methods of `str` that the standard library would inline, at 100 to 700 bytes a use.

pub(crate) trait Text {
    /// As `to_owned`.
    fn owned(&self) -> String;

    /// As `eq_ignore_ascii_case`.
    fn eq_any_case(&self, other: &str) -> bool;
}

impl Text for str {
    #[inline(never)]
    fn owned(&self) -> String {
        self.to_owned()
    }

    #[inline(never)]
    fn eq_any_case(&self, other: &str) -> bool {
        self.eq_ignore_ascii_case(other)
    }
}
