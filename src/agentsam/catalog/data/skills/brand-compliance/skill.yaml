schema: agentsam.skill.v1
id: brand-compliance
name: Brand compliance
version: 1
objective: Hold names, claims, licences and third-party material to the project's brand policy.
inputs:
  optional:
    - name: policy
      description: The policy's path in the repository.
      default: brand/policy.json
tools:
  required: [filesystem.read]
outputs:
  schema: agentsam.feedback.v1
acceptance:
  rubric: brand-compliance.v1
constraints:
  - Findings are informational, and not legal advice.
execution:
  check: brand-compliance
