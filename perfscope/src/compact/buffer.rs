//! A place to write JSON to.

use std::io;

/// serde_json writes each comma and quote by itself, and with a plain `Vec` each would inline its growth.
#[derive(Default)]
pub(crate) struct Buffer(Vec<u8>);

impl Buffer {
    #[inline(never)]
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    #[inline(never)]
    pub(crate) fn push_json(&mut self, content: &impl serde::Serialize) {
        // Writing to memory fails only for a map whose keys are not strings, and there is none.
        let _ = serde_json::to_writer(self, content);
    }

    pub(crate) fn into_string(self) -> String {
        String::from_utf8(self.0).unwrap_or_default()
    }
}

impl io::Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes);
        Ok(bytes.len())
    }

    #[inline(always)]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.push(bytes);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
