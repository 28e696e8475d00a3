//! What a reader can do with a page, and what every page must be like.

use super::devtools::Tab;
use lockscope_testkit::number;
use serde_json::{Value, json};
use tempfile::TempDir;

const WIDTHS: [u32; 2] = [1280, 390];
const HEIGHT: u32 = 844;
const SHIFT: u32 = 8;
const HELPERS: &str = include_str!("helpers.js");

pub struct Browser {
    tab: Tab,
    directory: TempDir,
    pages: usize,
    pub width: u32,
}

impl Browser {
    pub fn launch() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let mut tab = Tab::launch(&directory.path().join("profile"));
        for domain in ["Page", "Runtime", "Log"] {
            tab.call(&format!("{domain}.enable"), json!({}));
        }
        tab.call("Page.setLifecycleEventsEnabled", json!({"enabled": true}));
        tab.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        Self { tab, directory, pages: 0, width: WIDTHS[0] }
    }

    /// Opens the page at each width, and checks that it is sound after `work`.
    #[track_caller]
    pub fn at_each_width(&mut self, page: &str, work: impl Fn(&mut Self)) {
        for width in WIDTHS {
            self.width = width;
            self.open("html", page);
            work(self);
            self.assert_sound();
        }
    }

    /// `ending` is the file's extension, with any `#fragment`.
    pub fn open(&mut self, ending: &str, contents: &str) {
        self.pages += 1;
        let address = format!("{}/{}.{ending}", self.directory.path().display(), self.pages);
        std::fs::write(address.split('#').next().unwrap(), contents).unwrap();
        let screen = json!({"width": self.width, "height": HEIGHT, "deviceScaleFactor": 1, "mobile": false});
        self.tab.call("Emulation.setDeviceMetricsOverride", screen);
        let loader =
            self.tab.call("Page.navigate", json!({"url": format!("file://{address}")}))["loaderId"].take();
        self.tab.await_event("the load", |event| {
            event["params"]["name"] == "load" && event["params"]["loaderId"] == loader
        });
        self.read("painted()");
    }

    /// The value of a JavaScript expression, which may use `helpers.js`.
    #[track_caller]
    pub fn read(&mut self, expression: &str) -> Value {
        let expression = format!("{{ {HELPERS}; ({expression}) }}");
        let request = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut answer = self.tab.call("Runtime.evaluate", request);
        assert!(
            answer["exceptionDetails"].is_null(),
            "at {} px: {}",
            self.width,
            answer["result"]["description"]
        );
        answer["result"]["value"].take()
    }

    #[track_caller]
    pub fn expect(&mut self, expression: &str, expected: impl Into<Value>) {
        assert_eq!(self.read(expression), expected.into(), "{expression} at {} px", self.width);
    }

    /// The visible text of the elements that a selector matches.
    #[track_caller]
    pub fn expect_texts(&mut self, selector: &str, expected: &[&str]) {
        self.expect(&format!("texts({})", json!(selector)), expected);
    }

    fn mouse(&mut self, kind: &str, [x, y]: [f64; 2]) {
        let buttons = u8::from(kind != "mouseReleased");
        let event =
            json!({"type": kind, "x": x, "y": y, "button": "left", "buttons": buttons, "clickCount": 1});
        self.tab.call("Input.dispatchMouseEvent", event);
    }

    /// Between two shares of the width of an element, which is given as an expression.
    #[track_caller]
    pub fn drag(&mut self, element: &str, across: [f64; 2]) {
        let points = self.read(&format!("reach({element}, {across:?})"));
        let [from, to] = [0, 1].map(|end| [0, 1].map(|axis| number(&points[end][axis])));
        self.mouse("mousePressed", from);
        if from != to {
            self.mouse("mouseMoved", to);
        }
        self.mouse("mouseReleased", to);
        self.read("painted()");
    }

    #[track_caller]
    pub fn click(&mut self, element: &str) {
        self.drag(element, [0.5; 2]);
    }

    fn key(&mut self, key: &str, text: &str, code: u32, modifiers: u32) {
        for (kind, text) in [("keyDown", text), ("keyUp", "")] {
            let event = json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code, "modifiers": modifiers});
            self.tab.call("Input.dispatchKeyEvent", event);
        }
    }

    fn named_key(&mut self, name: &str) {
        let (key, modifiers) = name.strip_prefix("Shift+").map_or((name, 0), |key| (key, SHIFT));
        let (text, code) = match key {
            "Tab" => ("", 9),
            "Enter" => ("\r", 13),
            "Escape" => ("", 27),
            "End" => ("", 35),
            "Home" => ("", 36),
            "ArrowLeft" => ("", 37),
            "ArrowUp" => ("", 38),
            "ArrowRight" => ("", 39),
            "ArrowDown" => ("", 40),
            _ => panic!("no key {key}"),
        };
        self.key(key, text, code, modifiers);
    }

    /// Keys by name, between spaces: `Home Shift+ArrowRight`.
    pub fn press(&mut self, keys: &str) {
        keys.split(' ').for_each(|name| self.named_key(name));
        self.read("painted()");
    }

    pub fn type_text(&mut self, text: &str) {
        text.chars().map(String::from).for_each(|letter| self.key(&letter, &letter, 0, 0));
    }

    /// Presses Tab until an element has the focus.
    #[track_caller]
    pub fn tab_to(&mut self, element: &str) {
        let stops =
            number(&self.read("all('a, button, input, summary, [tabindex], .scroll').length")) as usize;
        let reached = (0..=stops).any(|_| {
            self.named_key("Tab");
            self.read(&format!("document.activeElement === {element}")) == true
        });
        assert!(reached, "Tab does not reach {element}");
    }

    /// No script has failed, and nothing was fetched or refused.
    #[track_caller]
    pub fn assert_quiet(&mut self) {
        self.expect("performance.getEntriesByType('resource').length", 0);
        let is_complaint = |event: &&Value| {
            ["Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"]
                .iter()
                .any(|it| event["method"] == *it)
                && event["params"]["entry"]["level"] != "verbose"
        };
        let complaints: Vec<_> = self.tab.events.iter().filter(is_complaint).collect();
        assert!(complaints.is_empty(), "at {} px: {complaints:?}", self.width);
    }

    /// The page is also no wider than the screen, and can be read.
    #[track_caller]
    pub fn assert_sound(&mut self) {
        self.assert_quiet();
        self.expect("[innerWidth, document.documentElement.scrollWidth]", [self.width; 2]);
        self.expect("unreadable()", json!([]));
    }
}
