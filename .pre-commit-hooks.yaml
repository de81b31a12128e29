- id: nnspec-fmt
  name: nnspec fmt
  description: Gives .nn specs one layout.
  entry: nnspec fmt
  language: python
  files: \.nn$
  exclude: \.trained\.nn$
