#!/usr/bin/python
"""Runs nodeready on a host, and returns its report."""

from __future__ import annotations

DOCUMENTATION = r"""
module: nodeready
short_description: Check, fix, join or upgrade a Kubernetes node
description:
  - Runs the C(nodeready) binary on the host, and returns its report.
  - In check mode, each command that changes the host is a dry run.
author: The nodeready authors
options:
  command:
    description: What to do. C(resume) carries on after the reboot that O(reboot) has asked for.
    type: str
    choices: [check, fix, init, join, maintain, resume, upgrade]
    default: check
  binary:
    description: The program, by name or path.
    type: path
    default: nodeready
  settings:
    description:
      - Settings by their names, with dashes or underscores.
      - If there are any, they take the place of the host's C(/etc/nodeready/config.toml).
    type: dict
    default: {}
  token:
    description: The join token. It goes by the environment, and never into a command line.
    type: str
  certificate_key:
    description: The key of kubeadm's uploaded certificates, passed in the same way.
    type: str
  kubeconfig:
    description:
      - The text of a kubeconfig that may drain the Node, for C(maintain) and C(upgrade).
      - It is on the host only while the task runs. Across a reboot, name a file in O(settings).
    type: str
  to:
    description: The version that C(upgrade) moves to.
    type: str
  argv:
    description: The words after C(--), such as a C(kubeadm init) command, or yours for C(maintain).
    type: list
    elements: str
    default: []
  allow:
    description: Risk classes and check ids whose fixes are applied besides the safe ones.
    type: list
    elements: str
    default: []
  reboot:
    description:
      - Apply what needs a boot too. The module itself never reboots.
      - If it returns RV(rebooting), reboot the host, and run O(command=resume).
    type: bool
    default: false
  root:
    description: A folder to treat as the host, such as an image that is being built.
    type: path
  require_ready:
    description:
      - Fail where the host is not ready. An operation that goes wrong fails the task either way.
      - In check mode, only faults that the run would neither fix nor look at again count.
    type: bool
    default: true
attributes:
  check_mode:
    description: Predicts the first round of changes.
    support: full
  diff_mode:
    description: Shows each file's diff, and each live step.
    support: full
"""

EXAMPLES = r"""
- name: Join the cluster
  nodeready.node.nodeready:
    command: join
    token: "{{ vault_join_token }}"
    settings:
      server: 10.0.0.1:6443
      ca_cert_hash: "{{ cluster_ca_pin }}"
"""

RETURN = r"""
ready:
  description: Whether nothing fails.
  returned: with a report
  type: bool
reboot_required:
  description: Whether a fault waits for a reboot.
  returned: with a report
  type: bool
rebooting:
  description: Whether nodeready expects a reboot now, and O(command=resume) after it.
  returned: with a report
  type: bool
findings:
  description: The findings that are neither C(pass) nor C(skip).
  returned: with a report
  type: list
  elements: dict
report:
  description: The whole report, as C(--format json) prints it.
  returned: unless the settings were refused
  type: dict
"""

import json
import os
import tempfile
from typing import Any

from ansible.module_utils.basic import AnsibleModule

NOT_READY = 1
FAILED = 4
COMMANDS = ["check", "fix", "init", "join", "maintain", "resume", "upgrade"]
REBOOT_FLAG = "/run/nodeready-reboot"
# sudo's PATH lacks them on some distributions.
FOLDERS = ["/usr/local/bin", "/opt/bin"]


def as_toml(settings: dict[str, Any]) -> str:
    def value(item: Any) -> str:
        if isinstance(item, list):
            return f"[{', '.join(map(value, item))}]"
        # JSON's strings are TOML's too, but for DEL.
        text = item if isinstance(item, (bool, dict)) else str(item)
        return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")

    given = {key.replace("_", "-"): item for key, item in settings.items() if item is not None}
    return "".join(f"{value(key)} = {value(item)}\n" for key, item in given.items())


def arguments(module: AnsibleModule) -> list[str]:
    params = module.params
    words = [params["command"], "--format=json"]
    if params["command"] == "resume":
        return words
    if params["settings"]:
        words.append("--config=/dev/stdin")
    if params["root"]:
        words.append(f"--root={params['root']}")
    if params["command"] != "check":
        words += ["--yes", *(f"--allow={what}" for what in params["allow"])]
        if params["reboot"] and params["command"] != "upgrade":
            words.append(f"--reboot-flag={REBOOT_FLAG}")
        if module.check_mode:
            words.append("--dry-run")
    if params["command"] == "upgrade":
        words.append(f"--to={params['to']}")
    if params["kubeconfig"] and params["command"] in ("maintain", "upgrade"):
        # Ansible removes that folder, which only this user can read.
        with tempfile.NamedTemporaryFile("w", dir=module.tmpdir, delete=False) as file:
            file.write(params["kubeconfig"])
        words.append(f"--kubeconfig={file.name}")
    return words + (["--", *params["argv"]] if params["argv"] else [])


def causes(report: dict[str, Any]) -> list[str]:
    """Why the host is not ready, or will not be after the changes of a dry run."""
    planned = {check for change in report["changes"] for check in change["checks"]}
    mended = planned | set(report["deferred"]) if report["dry_run"] else set()
    failing = {one["id"]: one for one in report["findings"] if one["status"] == "fail"}
    # With `strict`, lesser findings count too.
    lesser = {one["id"]: one for one in report["findings"] if one["status"] in ("warn", "unknown")}
    counted = failing or ({} if report["ready"] else lesser)
    needs = {held["id"]: f" (its fix needs {held['needs']})" for held in report["withheld"]}
    found = [
        f"{id}: {one['summary']}{needs.get(id, '')}"
        for id, one in counted.items()
        if id not in mended and one["caused_by"] not in counted
    ]
    return found or ([report["unfinished"]] if report["unfinished"] else [])


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "command": {"choices": COMMANDS, "default": "check"},
            "binary": {"type": "path", "default": "nodeready"},
            "settings": {"type": "dict", "default": {}},
            "token": {"no_log": True},
            "certificate_key": {"no_log": True},
            "kubeconfig": {"no_log": True},
            "to": {},
            "argv": {"type": "list", "elements": "str", "default": []},
            "allow": {"type": "list", "elements": "str", "default": []},
            "reboot": {"type": "bool", "default": False},
            "root": {"type": "path"},
            "require_ready": {"type": "bool", "default": True},
        },
        required_if=[("command", "upgrade", ["to"])],
        supports_check_mode=True,
    )
    params = module.params
    for key, secret in params["settings"].items():
        if key.replace("-", "_") in ("token", "certificate_key"):
            module.no_log_values.add(str(secret))
            module.fail_json(msg=f"`{key}` is an option of its own, which keeps it out of logs")
    if params["command"] == "resume" and module.check_mode:
        module.exit_json(skipped=True, msg="a resumed run has no dry run")
    if params["command"] == "maintain" and params["reboot"] and params["kubeconfig"]:
        module.fail_json(msg="`kubeconfig` would not outlast a reboot: name a file in `settings`")
    binary = params["binary"]
    if not os.path.isabs(binary):
        binary = module.get_bin_path(binary, required=True, opt_dirs=FOLDERS)
    secrets = {f"NODEREADY_{key.upper()}": params[key] for key in ("token", "certificate_key")}
    code, stdout, stderr = module.run_command(
        [binary, *arguments(module)],
        data=as_toml(params["settings"]) or None,
        environ_update={name: secret for name, secret in secrets.items() if secret},
        expand_user_and_vars=False,
    )
    try:
        report = json.loads(stdout)
    except ValueError:
        module.fail_json(msg=stderr.strip().replace("/dev/stdin", "settings"), rc=code)

    result = {key: report[key] for key in ("changed", "ready", "reboot_required", "rebooting")}
    notable = [one for one in report["findings"] if one["status"] not in ("pass", "skip")]
    result.update(findings=notable, report=report, exit_code=code)
    if module._diff:
        steps = report["changes"]
        result["diff"] = [{"prepared": step["diff"] or f"{step['summary']}\n"} for step in steps]
    if code == FAILED:
        module.fail_json(msg=report["error"] or stderr.strip(), **result)
    refusal = (report.get("operation") or {}).get("refusal")
    if refusal:
        module.fail_json(msg=f"refused: {refusal}", **result)
    if code == NOT_READY and params["require_ready"] and causes(report):
        module.fail_json(msg=f"not ready: {'; '.join(causes(report))}", **result)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
