# Scrapes one watchdogd on this machine. docs/reference/monitoring.md has a job for a fleet of sidecars.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: watchdogd
    static_configs:
      - targets: ["127.0.0.1:9477"]
