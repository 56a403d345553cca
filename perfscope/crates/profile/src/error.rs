//! The one public error type.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::{fmt, io};

/// Why a setting, a formula, a file or a request was refused.
///
/// The message is written for the program's user: it names the cause and, where there is one, the
/// remedy. For code there are its [`kind`](Error::kind) and its [`source`](std::error::Error::source).
///
/// ```
/// let error = "cups".parse::<perfscope::Aggregate>().unwrap_err();
/// assert!(error.to_string().ends_with("did you mean `cpu`?"));
/// ```
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    source: Option<Arc<io::Error>>,
}

/// What sort of thing an [`Error`] is.
///
/// ```
/// use perfscope::{ErrorKind, Profile};
///
/// let error = Profile::from_json(r#"{"format": 99, "rows": []}"#).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::NewerFormat);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A mistake in a setting, a name, a formula or a file of metrics.
    InvalidInput,
    /// A file could not be read or written. The error's source is the [`io::Error`].
    Io,
    /// The text is not a profile, or is damaged or cut short.
    InvalidProfile,
    /// The profile is of a later version of perfscope.
    NewerFormat,
    /// The profiles cannot be combined, or one lacks the detail that was asked for.
    Incompatible,
    /// Recording has begun, so its settings can no longer change.
    AlreadyRecording,
}

impl Error {
    /// An error of the kind [`ErrorKind::InvalidInput`].
    #[doc(hidden)]
    pub fn new(message: impl Into<String>) -> Error {
        Error::of(ErrorKind::InvalidInput, message)
    }

    #[doc(hidden)]
    pub fn of(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error {
            kind,
            message: message.into(),
            source: None,
        }
    }

    /// The same error, with `lead` and a colon before its message.
    #[doc(hidden)]
    pub fn after(self, lead: fmt::Arguments) -> Error {
        Error {
            message: format!("{lead}: {}", self.message),
            ..self
        }
    }

    #[doc(hidden)]
    pub fn io(source: io::Error) -> Error {
        let message: String = source.to_string();
        Error {
            source: Some(Arc::new(source)),
            ..Error::of(ErrorKind::Io, message)
        }
    }

    /// What sort of error it is.
    ///
    /// ```
    /// use std::error::Error as _;
    ///
    /// let error = perfscope::Profile::load("no such file.json").unwrap_err();
    /// assert_eq!(error.kind(), perfscope::ErrorKind::Io);
    /// let source = error.source().and_then(|it| it.downcast_ref::<std::io::Error>());
    /// assert_eq!(source.map(|it| it.kind()), Some(std::io::ErrorKind::NotFound));
    /// ```
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl PartialEq for Error {
    fn eq(&self, other: &Error) -> bool {
        (self.kind, &self.message) == (other.kind, &other.message)
    }
}

impl Eq for Error {}

// `Error` had these traits in 0.1, and its source would take them away. They still hold, since the
// source is never changed.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}
