# Paste this at api.slack.com/apps, under "Create New App" and "From a manifest". See slack.md.
display_information:
  name: EzFlow
  description: Asks for approvals, and posts messages from workflows.
features:
  bot_user:
    display_name: EzFlow
oauth_config:
  scopes:
    bot:
      - chat:write
      # To tell that an address and a user id are one person, and who is a guest.
      - users:read
      - users:read.email
settings:
  interactivity:
    is_enabled: true
    # Once the connection is saved, replace it with its webhookUrl. For Socket Mode, delete it.
    request_url: https://ezflow.example.com/hooks/replace-me
  # For Socket Mode, make it true. An app-level token can't be listed here: generate one under
  # Basic Information, with the scope connections:write, and save it as the connection's appToken.
  socket_mode_enabled: false
  token_rotation_enabled: false
