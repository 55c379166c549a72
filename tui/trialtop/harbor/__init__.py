"""All that trialtop knows of Harbor: its arguments, files, install and process, and the plugin."""
