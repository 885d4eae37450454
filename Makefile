VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
IMAGE ?= arnhook
BUILDER ?= $(shell command -v docker || command -v podman || command -v buildah || echo docker)
FUZZ_SECONDS ?= 180

# Most tests wait for other processes, so more of them run at once than there are cores.
export RUST_TEST_THREADS ?= $(shell echo $$((4 * $$(getconf _NPROCESSORS_ONLN))))

INSTALL := tests/tools/install
ISOLATED := $(if $(UPSTREAM_CONTROLLER),tests/tools/loopback-only)
SKIP_CONTROLLER := $(if $(UPSTREAM_CONTROLLER),,--skip real_controller::)
E2E := cargo test --locked --test e2e --
SCRIPTS := .ci/run certs/generate deploy/build-image deploy/dist deploy/push deploy/render-manifests tests/tools/install tests/tools/loopback-only

.PHONY: help demo sandbox test test-crds test-opentofu test-alerts test-oldest test-gitops test-aws test-dist lint bench fuzz
.PHONY: dist dist-tools login push image generate tools

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1\t\2/p' Makefile | expand -t 16

tools:
	@$(INSTALL) cluster helm3 jq prometheus
	@cargo fetch --locked --quiet

demo: tools ## Show arnhook at work on a throwaway cluster
	@cargo build --locked --bin arnhook --example demo
	@$(ISOLATED) target/debug/examples/demo

sandbox: tools ## Leave that cluster up until Ctrl-C
	@cargo build --locked --bin arnhook --example demo
	@UPSTREAM_CONTROLLER= target/debug/examples/demo sandbox

test: tools ## Run the tests, those on a cluster included
	$(ISOLATED) env -u TEST_ON_REAL_AWS cargo test --locked -- --include-ignored $(addprefix --skip ,opentofu:: gitops:: dist:: $(SKIP)) $(SKIP_CONTROLLER)

test-crds: tools ## Run the tests that depend on the CRD against those in the folder UPSTREAM_CRDS
	@test -d "$(UPSTREAM_CRDS)" || { echo "error: set UPSTREAM_CRDS to a folder with the controller's CRDs" >&2; exit 1; }
	$(ISOLATED) $(E2E) --ignored $(addprefix cluster::,$(addprefix admission::,by_name rules selectors policy) \
	  $(addprefix rebinding::,new_binding faults rebind_to) commands::rebind commands::doctor \
	  references::custom_resources references::filling_in)

test-opentofu: tools ## Apply the module and the example (the providers take 1 GB)
	@$(INSTALL) tofu aws
	$(ISOLATED) $(E2E) --ignored opentofu:: $(SKIP_CONTROLLER)

test-oldest: tools ## Run the admission and chart tests on the oldest kube-apiserver that can be had
	@$(INSTALL) oldest
	KUBE_APISERVER=$(CURDIR)/.tools/oldest/bin/kube-apiserver $(ISOLATED) $(E2E) --ignored \
	  $(addprefix cluster::,admission::by_name admission::conditions installation::chart references::filling_in)

GITOPS := $(if $(ARGOCD),gitops::argocd) $(if $(KUSTOMIZE_CONTROLLER),gitops::flux) $(if $(CERT_MANAGER),gitops::cert_manager)
test-gitops: tools ## Run with the real Argo CD, Flux or cert-manager; see docs/contributing/testing.md
	@test -n "$(strip $(GITOPS))" || { echo "error: set ARGOCD, KUSTOMIZE_CONTROLLER or CERT_MANAGER" >&2; exit 1; }
	@$(INSTALL) gitops
	@cargo test --locked --test e2e --no-run
	tests/tools/loopback-only $(E2E) --ignored --test-threads=1 $(GITOPS)

test-aws: ## Check the fake's assumptions, on the fake or on your own account; see docs/contributing/testing.md
	$(E2E) --nocapture aws_assumptions::

test-dist: tools ## Push, install and run what make dist has built; needs root
	@$(INSTALL) crane dist-test aws
	$(E2E) --ignored dist::

test-alerts: ## Test the alert rules; needs promtool, which conda-forge lacks
	promtool test rules tests/fixtures/alerts-test.yaml

lint: tools ## Run every formatter's check and every linter
	@$(INSTALL) lint tofu
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	.tools/lint/bin/cargo-deny --locked check --hide-inclusion-graph licenses sources bans
	.tools/lint/bin/shellcheck $(SCRIPTS)
	.tools/lint/bin/actionlint -shellcheck .tools/lint/bin/shellcheck .github/workflows/*.yaml
	.tools/cluster/bin/helm lint --strict --quiet --kube-version 1.34.0 --set image.repository=x deploy/helm/arnhook
	.tools/cluster/bin/helm lint --strict --quiet --kube-version 1.34.0 deploy/example/chart
	.tools/tofu/bin/tofu fmt -check -diff -recursive deploy tests/fixtures
	.tools/lint/bin/tflint --chdir deploy/opentofu
	.tools/lint/bin/tflint --chdir deploy/example

bench: tools ## Measure a release build; ONLY names sections
	$(ISOLATED) cargo bench --locked --bench bench -- $(ONLY)

fuzz: ## Fuzz the parsers; needs nightly Rust and cargo-fuzz
	cp tests/fuzz/manifest.toml tests/fuzz/Cargo.toml
	for parser in selector arn policy; do \
	  cargo +nightly fuzz run --fuzz-dir tests/fuzz --sanitizer none $$parser -- \
	    -dict=tests/fuzz/words.txt -max_total_time=$(FUZZ_SECONDS) || exit 1; \
	done

dist-tools:
	@$(INSTALL) dist crane
	@.tools/dist/bin/python -m pip install --quiet --no-deps --disable-pip-version-check cargo-zigbuild==0.24.1

dist: tools dist-tools ## Build the binaries, the image, the chart, an SBOM and checksums into dist/
	IMAGE=$(filter-out arnhook,$(IMAGE)) deploy/dist

login: ## Log in to REGISTRY, with the password on standard input; the user is AWS unless REGISTRY_USER is set
	@test -n "$(REGISTRY)" || { echo "error: set REGISTRY, as in make login REGISTRY=registry.example" >&2; exit 1; }
	@$(INSTALL) crane </dev/null
	@.tools/crane/bin/crane auth login "$(REGISTRY)" --username "$(or $(REGISTRY_USER),AWS)" --password-stdin

push: dist-tools ## Build the image without Docker, push it to IMAGE, and leave the command in dist/; ARCH=amd64 is quicker
	@deploy/push "$(IMAGE)" $(or $(ARCH),amd64 arm64)

image: ## Build the image IMAGE with Docker instead (untested)
	$(BUILDER) build $(BUILD_FLAGS) --file deploy/Dockerfile --tag $(IMAGE):$(VERSION) .

generate: tools ## Rewrite deploy/manifests and docs/reference/cli.md
	PATH="$(CURDIR)/.tools/cluster/bin:$$PATH" deploy/render-manifests
	WRITE_DOCS=1 $(E2E) the_command_reference_is_current
