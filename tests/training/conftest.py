from support.homes import home as home
