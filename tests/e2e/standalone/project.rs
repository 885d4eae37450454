//! What must stay in step across the repository.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::rig::process::run;
use crate::rig::{arnhook, assert_has, assert_lacks, repo};

fn read(path: &str) -> String {
    std::fs::read_to_string(repo(path)).unwrap()
}

fn sources(folder: &str) -> String {
    let files = walkdir::WalkDir::new(repo(folder))
        .into_iter()
        .map(Result::unwrap)
        .filter(|entry| entry.file_type().is_file());
    let text: String = files
        .map(|file| std::fs::read_to_string(file.path()).unwrap())
        .collect();
    assert!(!text.is_empty(), "{folder} has nothing to check");
    text
}

fn captures(pattern: &str, text: &str) -> BTreeSet<String> {
    let pattern = regex::bytes::RegexBuilder::new(pattern)
        .unicode(false)
        .build()
        .unwrap();
    pattern
        .captures_iter(text.as_bytes())
        .map(|found| String::from_utf8_lossy(&found[1]).into_owned())
        .collect()
}

#[test]
fn the_iam_policy_holds_exactly_the_actions_that_the_code_calls() {
    let policy: Value = serde_json::from_str(&read("deploy/opentofu/iam-policy.json")).unwrap();
    let mut allowed: BTreeSet<String> =
        serde_json::from_value(policy["Statement"][0]["Action"].clone()).unwrap();
    // The first needs no permission, and the second is granted on the roles that a user names.
    allowed.extend(["sts:GetCallerIdentity", "sts:AssumeRole"].map(String::from));
    assert!(
        allowed.insert("elasticloadbalancing:RegisterTargets".into()),
        "the server's role only reads"
    );
    assert_has(
        &read("docs/guides/replace-a-target-group.md"),
        &["`elasticloadbalancing:RegisterTargets`"],
    );
    let code = sources("src/aws");
    assert_eq!(captures(r#"Action::new\(\s*"(\w+:\w+)""#, &code), allowed);
    let called = captures(r"[^.\w](?:acm|elbv2|tagging|sts)\s*\.(\w+)\(\)", &code);
    let method = |action: &String| action.rsplit(':').next().unwrap().to_lowercase();
    assert_eq!(
        called
            .iter()
            .filter(|name| !["clone", "budget"].contains(&name.as_str()))
            .map(|name| name.replace('_', ""))
            .collect::<BTreeSet<_>>(),
        allowed.iter().map(method).collect()
    );
    assert_has(
        &read("docs/security.md"),
        &["(../deploy/opentofu/iam-policy.json)"],
    );
}

/// Each top-level module, with the modules that it may import. A module may import only those above it.
const LAYERS: [(&str, &str); 18] = [
    ("text", ""),
    ("sync", ""),
    ("logging", ""),
    ("metrics", "sync"),
    ("reload", "metrics"),
    ("resources", "text"),
    ("policy", "resources text"),
    ("verdict", "resources text"),
    ("kinds", "policy resources text verdict"),
    ("suggest", "kinds policy resources text verdict"),
    ("terraform", "kinds resources text verdict"),
    ("aws", "metrics resources sync text"),
    ("cluster", "kinds text"),
    ("settle", "aws resources"),
    ("tls", "cluster metrics sync text"),
    (
        "server",
        "aws cluster kinds metrics policy resources settle sync text tls verdict",
    ),
    (
        "watch",
        "aws cluster kinds metrics policy resources sync text",
    ),
    ("cli", "aws cluster kinds logging resources server watch"),
];

#[test]
fn each_module_imports_only_what_its_layer_allows() {
    // `commands` is the top layer, and may import any other module.
    let mut unlisted = captures(r"(?m)^mod (\w+);", &read("src/lib.rs"));
    unlisted.remove("commands");
    for (module, allowed) in LAYERS {
        let folder = format!("src/{module}");
        let code = sources(&if repo(&folder).is_dir() {
            folder
        } else {
            folder + ".rs"
        });
        assert_lacks(&code, &["crate::{", "super::super::super"]);
        for import in captures(r"\bcrate::(\w+)", &code) {
            let is_allowed = import == module || allowed.split(' ').any(|one| one == import);
            assert!(is_allowed, "{module} may not import {import}");
            assert!(
                import == module || !unlisted.contains(&import),
                "{import} is not above {module}"
            );
        }
        assert!(unlisted.remove(module), "there is no module {module}");
    }
    assert_eq!(unlisted, BTreeSet::new(), "add these to LAYERS");
}

#[test]
fn the_deciding_code_does_no_io_and_sdk_types_stay_in_their_folder() {
    for folder in [
        "src/kinds",
        "src/verdict",
        "src/policy",
        "src/resources",
        "src/suggest",
        "src/terraform",
    ] {
        assert_lacks(
            &sources(folder),
            &["tokio", "axum", "aws_sdk", "kube::", "std::fs"],
        );
    }
    for file in [
        "aws/lookups/target_groups/planner",
        "aws/lookups/target_groups/tag_memory",
        "watch/rebind/machine/mod",
        "watch/rebind/machine/observed",
        "watch/bindings/memory",
    ] {
        assert_lacks(
            &read(&format!("src/{file}.rs")),
            &["tokio", "aws_sdk", "async"],
        );
    }
    assert_has(&sources("src/aws"), &["aws_sdk"]);
    assert_eq!(
        sources("src").matches("aws_sdk").count(),
        sources("src/aws").matches("aws_sdk").count()
    );
}

#[test]
fn the_crate_the_chart_and_the_image_share_one_version() {
    let version = env!("CARGO_PKG_VERSION");
    assert_has(
        &read("deploy/helm/arnhook/Chart.yaml"),
        &[
            &format!("\nversion: {version}\n"),
            &format!("\nappVersion: {version}\n"),
        ],
    );
    assert_has(&read("CHANGELOG.md"), &[&format!("\n## {version}\n")]);
}

#[test]
fn every_kubectl_command_on_a_binding_gives_the_api_group() {
    let text = ["src", "docs", "deploy", "tests/demo"]
        .map(sources)
        .concat()
        + &read("README.md")
        + &read("CHANGELOG.md");
    let spellings = captures(r"kubectl [^\n`|]*\b(targetgroupbinding[\w.]*)", &text);
    assert_eq!(
        Vec::from_iter(spellings),
        ["targetgroupbindings.elbv2.k8s.aws"]
    );
}

#[test]
fn every_metric_is_in_the_docs() {
    let names = captures(r#"add\(\s*r,\s*"(\w+)""#, &read("src/metrics.rs"));
    assert!(names.len() > 10);
    names.iter().for_each(|name| {
        assert_has(
            &read("docs/reference/monitoring.md"),
            &[&format!("`arnhook_{name}")],
        )
    });
}

/// `make generate` sets `WRITE_DOCS`.
#[test]
fn the_command_reference_is_current() {
    let mut page =
        "# Commands\n\nThe output of `-h`, written here by `make generate`. `status`, `resolve` and `rebind` also take `--aws-rate` and `--aws-burst`.\n".to_owned();
    for command in [
        "serve",
        "check",
        "suggest",
        "status",
        "resolve",
        "rebind",
        "prefill",
        "doctor",
        "completions",
    ] {
        let help = run(arnhook::command("http://127.0.0.1:9").args([command, "-h"])).ok();
        page += &format!(
            "\n## arnhook {command}\n\n```\n{}\n```\n",
            help.lines()
                .map(str::trim_end)
                .collect::<Vec<_>>()
                .join("\n")
        );
    }
    if std::env::var_os("WRITE_DOCS").is_some() {
        std::fs::write(repo("docs/reference/cli.md"), &page).unwrap();
    }
    assert_eq!(read("docs/reference/cli.md"), page, "run make generate");
}

/// Whether `target`, with or without an anchor, is a file and one of its headings.
fn leads_somewhere(page: &std::path::Path, target: &str) -> bool {
    let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
    let as_anchor = |heading: &str| {
        let words = heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    let path = if file.is_empty() {
        page.to_owned()
    } else {
        page.parent().unwrap().join(file)
    };
    std::fs::read_to_string(path).is_ok_and(|text| {
        anchor.is_empty()
            || text
                .lines()
                .any(|line| line.starts_with('#') && as_anchor(line) == anchor)
    })
}

#[test]
fn every_link_in_the_docs_and_every_runbook_of_an_alert_leads_somewhere() {
    let pages = walkdir::WalkDir::new(repo("docs"))
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    let mut links = 0;
    for page in pages
        .filter(|path| path.is_file())
        .chain([repo("README.md"), repo("CHANGELOG.md")])
    {
        for link in captures(r"\]\(([^)]+)\)", &std::fs::read_to_string(&page).unwrap()) {
            assert!(leads_somewhere(&page, &link), "{}: {link}", page.display());
            links += 1;
        }
    }
    assert!(links > 100, "only {links} links were found");
    let alerts = read("deploy/helm/arnhook/alerts.yaml");
    assert_has(&alerts, &["- alert:", "runbook_url: docs/"]);
    assert_eq!(
        alerts.matches("- alert:").count(),
        alerts.matches("runbook_url:").count()
    );
    for state in ["replaced", "missing", "ambiguous"] {
        let text = alerts.replace("{{ $labels.state | toLower }}", state)
            + &sources("src")
            + &sources("deploy/helm");
        for link in captures(r"(docs/[\w/-]+\.md(?:#[\w-]+)?)", &text) {
            assert!(leads_somewhere(&repo("README.md"), &link), "{link}");
        }
    }
}

#[test]
fn the_reference_lists_every_warning_code() {
    let variants = captures(r"(?m)^    (\w+),$", &read("src/verdict/concern.rs"));
    let page = read("docs/reference/check.md");
    let listed = captures(
        r"(?m)(?:^\| |`, )`(\w+)",
        page.split_once("## Warning codes")
            .unwrap()
            .1
            .replace("`, `", "``, `")
            .as_str(),
    );
    assert_eq!(
        BTreeSet::from_iter(listed.iter().map(|code| code.replace('_', ""))),
        BTreeSet::from_iter(variants.iter().map(|variant| variant.to_lowercase()))
    );
}
