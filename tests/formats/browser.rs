//! Opens a report from a file in headless Chromium, and uses it as a reader would.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::tools;

const FLAGS: [&str; 10] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1440,1000",
    "--timeout=120000",
    "--dump-dom",
];

/// Runs before the page's own script.
const WATCH_FOR_ERRORS: &str = "<script>
    const errors = [];
    addEventListener('error', (event) => errors.push(event.message));
    addEventListener('securitypolicyviolation', (event) => errors.push(event.blockedURI));
    window.alert = () => errors.push('a name ran as script');
    const usesLocale = () => errors.push('the page depends on the locale');
    Number.prototype.toLocaleString = String.prototype.localeCompare = usesLocale;
    Object.defineProperty(window, 'Intl', { get: usesLocale });
</script></head>";

pub struct Browser {
    program: PathBuf,
    flags: Vec<&'static str>,
}

impl Browser {
    pub fn find() -> Option<Browser> {
        let program = tools::find(&["chromium", "chromium-browser", "google-chrome"])?;
        Some(Browser {
            program,
            flags: FLAGS.to_vec(),
        })
    }

    pub fn with_flag(mut self, flag: &'static str) -> Browser {
        self.flags.push(flag);
        self
    }

    /// What `steps`, a function body that may use `reader.js`, returns on the loaded page.
    pub fn run(&self, page: &str, steps: &str) -> Value {
        let reader = include_str!("reader.js");
        let page = page.replacen("</head>", WATCH_FOR_ERRORS, 1);
        let page =
            format!("{page}<script type=module>{reader}\nconclude(() => {{ {steps} }});</script>");
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("report.html");
        std::fs::write(&file, page).unwrap();

        let mut command = Command::new(&self.program);
        command.args(&self.flags);
        command.arg(format!(
            "--user-data-dir={}",
            folder.path().join("browser").display()
        ));
        // Chromium refuses to start as root with its sandbox on.
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::uid(&file.metadata().unwrap()) == 0 {
            command.arg("--no-sandbox");
        }
        let output = command.arg(&file).output().unwrap();

        let dom = String::from_utf8_lossy(&output.stdout);
        let outcome = dom
            .split_once("<xmp>")
            .and_then(|(_, rest)| rest.rsplit_once("</xmp>"));
        let (outcome, _) = outcome.unwrap_or_else(|| {
            panic!(
                "the steps did not run: {}",
                String::from_utf8_lossy(&output.stderr)
            )
        });
        let mut outcome: Value = serde_json::from_str(outcome).unwrap();
        assert_eq!(outcome["errors"], serde_json::json!([]));
        outcome["result"].take()
    }
}
