# An attached program of the SDK with watchdogd beside it. Replace the program's image.
services:
  watchdogd:
    build: &build
      context: ..
      dockerfile: container/Containerfile
    # The same uid as the program: a store is private to its user.
    user: "1000:1000"
    environment:
      # Or mount a folder with a config.toml on /etc/watchdogd.
      # The program cancels and sends again itself, so this service needs no API key.
      WATCHDOGD_POLICY__STUCK: resend
      WATCHDOGD_POLICY__FAILED: resend
      # After a crash, only free the agent for the program's restart.
      WATCHDOGD_POLICY__ORPHANED: cancel
      WATCHDOGD_LISTEN: 0.0.0.0:9477
    ports:
      - 127.0.0.1:9477:9477
    volumes:
      # Add :ro if the policy only reports.
      - stores:/stores
      - state:/state
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    restart: unless-stopped
    stop_grace_period: 45s

  # Node does not start if the file is missing, so it is there before the program starts.
  attach-file:
    build: *build
    user: "1000:1000"
    entrypoint: [sh, -c, "watchdogd init attach - >/state/attach.cjs"]
    volumes:
      - state:/state

  program:
    image: your-program:local
    user: "1000:1000"
    environment:
      HOME: /home/agent
      CURSOR_API_KEY: ${CURSOR_API_KEY}
      NODE_OPTIONS: --require /state/attach.cjs
      WATCHDOGD_STATE_DIR: /state
    volumes:
      - stores:/home/agent/.cursor/projects
      - state:/state
    # A new volume takes its owner from the first image to mount it, and ours gives it uid 1000.
    depends_on:
      watchdogd:
        condition: service_started
      attach-file:
        condition: service_completed_successfully

volumes:
  stores:
  state:
